import threading
import time
import types
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.pictures import Picture, PictureReader
from cuetrack_jax.io.video import _host, open_video
from cuetrack_jax.io.video_writer import writing_video
from cuetrack_jax.pipeline.feeds import Feed, read_feeds
from cuetrack_jax.pipeline.sources import Source, open_source
from tests.pipeline.media import texture, write_video

NOISE = list(np.random.default_rng(0).integers(0, 256, (40, 48, 64, 3), np.uint8))
PAN = [texture(size=(400, 96), grain=4)[:, 2 * n : 2 * n + 128].copy() for n in range(40)]
FORMATS = [("a.mp4", "libx264"), ("a.mkv", "libx264"), ("a.avi", "mpeg4"), ("a.ts", "libx264")]


def frames_of(text, **options):
    return list(open_source(str(text), **options).pictures.read())


@pytest.mark.parametrize(("name", "codec"), FORMATS)
def test_times_come_from_the_video(tmp_path, name, codec):
    ticks = [0, 1, 2, 3, 10, 11, 12, 13]
    path = write_video(tmp_path / name, NOISE[:8], 25, codec=codec, ticks=ticks)
    assert [frame.time for frame in frames_of(path)] == pytest.approx(np.divide(ticks, 25))
    assert [frame.time for frame in frames_of(path, fps=2)] == pytest.approx(np.arange(8) / 2)


def test_time_goes_on_through_joined_recordings(tmp_path):
    path = write_video(tmp_path / "a.ts", NOISE[:10], 25)
    path.write_bytes(2 * path.read_bytes())
    times = []
    try:
        times.extend(frame.time for frame in open_video(path).read())
    except InputError as error:  # The joint breaks the packets' counter.
        assert "damaged" in str(error)
    assert times == pytest.approx(np.arange(20) / 25)


@pytest.mark.parametrize(("name", "codec"), FORMATS[:3])
def test_a_truncated_video_gives_its_frames_and_then_an_error(tmp_path, name, codec):
    path = write_video(tmp_path / name, NOISE, codec=codec)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    read = []
    with pytest.raises(InputError, match=f"{name}: is truncated"):
        read.extend(open_video(path).read())
    assert 10 < len(read) < len(NOISE)


@pytest.mark.parametrize("name", ["a.avi", "a.asf"])
def test_b_frames_without_presentation_times_keep_the_clock(tmp_path, name):
    path = write_video(tmp_path / name, PAN, 25)
    with av.open(path) as container:
        stamps = [frame.pts for frame in container.decode(video=0)]
    assert stamps != sorted(stamps)
    assert [frame.time for frame in frames_of(path)] == pytest.approx(np.arange(40) / 25)


def test_such_frames_copied_into_an_mp4_keep_the_clock_too(tmp_path):
    source = write_video(tmp_path / "a.avi", PAN, 25)
    with av.open(source) as avi, av.open(tmp_path / "a.mp4", "w") as mp4:
        stream = mp4.add_stream_from_template(avi.streams.video[0])
        for packet in filter(lambda packet: packet.size, avi.demux()):
            packet.stream = stream
            mp4.mux(packet)
    times = [frame.time for frame in frames_of(tmp_path / "a.mp4")]
    assert np.diff(times)[3:] == pytest.approx(1 / 25) and times[-1] < 43 / 25


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.ts", "libx264"), ("a.ts", "mpeg2video"), ("a.m2ts", "libx264"), ("a.h264", "libx264")],
)
def test_a_video_that_states_no_length_is_known_to_be_truncated(tmp_path, name, codec):
    path = write_video(tmp_path / name, NOISE, codec=codec)
    content = path.read_bytes()
    assert len(frames_of(path)) == len(NOISE)
    for share in (0.53, 0.71, 0.9):
        path.write_bytes(content[: int(len(content) * share) | 1])
        for _ in range(10):  # A decoder's threads would miss it only at times.
            with pytest.raises(InputError, match=f"{name}: is truncated"):
                frames_of(path)


@pytest.mark.parametrize(("kind", "codec"), [("avi", "mpeg4"), ("matroska", "libx264")])
def test_a_video_written_through_a_pipe_is_whole(tmp_path, kind, codec):
    with (tmp_path / "piped").open("wb") as file:
        write_video(types.SimpleNamespace(write=file.write), NOISE, codec=codec, format=kind)
    reader = open_video(tmp_path / "piped")
    assert reader.length is None and len(list(reader.read())) == len(NOISE)


@pytest.mark.parametrize("turn", [0, 90, 180, -90])
@pytest.mark.parametrize("mirrored", [False, True])
def test_a_phone_video_is_turned_and_mirrored(tmp_path, turn, mirrored):
    image = np.zeros((48, 64, 3), np.uint8)
    image[:16, :16] = 255

    def prepare(stream):
        stream.set_display_rotation(turn, hflip=mirrored)

    path = write_video(tmp_path / "12:30.mp4", [image] * 2, prepare=prepare)
    expected = np.rot90(image, turn // 90)[:, :: -1 if mirrored else 1]
    np.testing.assert_allclose(frames_of(path)[1].image, expected, atol=8)
    if not mirrored:
        np.testing.assert_allclose(cv2.VideoCapture(str(path)).read()[1], expected, atol=8)


@pytest.mark.parametrize(("name", "codec"), FORMATS)
def test_anamorphic_video_is_stretched_as_a_player_stretches_it(tmp_path, name, codec):
    image = np.zeros((48, 64, 3), np.uint8)
    image[16:32, 16:24] = 255

    def prepare(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    path = write_video(tmp_path / name, [image] * 20, codec=codec, prepare=prepare)
    np.testing.assert_array_equal(frames_of(path)[1].image > 128, image.repeat(2, axis=1) > 128)
    assert next(open_video(path, square_pixels=False).read()).image.shape == image.shape


def test_a_protocol_that_pyav_lacks_is_refused_by_name():
    with pytest.raises(InputError, match="starts with http, https, tcp, rtsp") as refusal:
        open_source("srt://")
    assert "srt" not in str(refusal.value)


def test_images_come_in_natural_order_and_a_cut_one_is_named(tmp_path):
    for number in (10, 2, 1):
        Image.new("L", (8, 8), number).save(tmp_path / f"frame{number}.png")
    assert [frame.image[0, 0].tolist() for frame in frames_of(tmp_path)] == [
        [number] * 3 for number in (1, 2, 10)
    ]
    Image.fromarray(NOISE[0]).save(path := tmp_path / "frame11.jpg")
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(InputError, match=r"frame11\.jpg"):
        frames_of(tmp_path)


def test_an_image_past_the_size_limit_is_refused(tmp_path):
    Image.new("L", (20_000, 1)).save(tmp_path / "wide.png")
    with pytest.raises(InputError, match="limit is 16,384"):
        frames_of(tmp_path)


def test_a_camera_gives_rgb_frames_until_it_stops(tmp_path, monkeypatch):
    red = np.full((48, 64, 3), (255, 0, 0), np.uint8)
    capture = cv2.VideoCapture(str(write_video(tmp_path / "a.mp4", [red] * 3)))
    monkeypatch.setattr(cv2, "VideoCapture", lambda index: capture)
    source, read = open_source("0"), []
    with pytest.raises(InputError, match="camera 0: stopped after 3 frames"):
        read.extend(source.pictures.read())
    assert source.pictures.live and read[0].time == 0 < read[1].time
    np.testing.assert_allclose(read[0].image, red, atol=4)


@pytest.mark.parametrize(
    "address",
    ["me:secret@cam/a", "me:secret/x@cam", "me:1/secret@cam", "a:secret@secret@cam", "cam/secret"],
)
def test_no_secret_is_taken_for_the_host(address):
    assert _host(address) in ("cam", "")


def test_written_video_is_h264_with_its_colours_and_times(tmp_path):
    colour, times = (200, 40, 90), [0, 0.04, 0.5, 0.54]
    with writing_video(tmp_path / "out.mp4", 25) as write:
        for seconds, shape in zip(times, [(45, 63), (45, 63), (20, 20), (45, 63)], strict=True):
            write(np.full((*shape, 3), colour, np.uint8), seconds)
    with av.open(tmp_path / "out.mp4") as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt, codec.width, codec.height) == ("h264", "yuv420p", 64, 46)
    content = (tmp_path / "out.mp4").read_bytes()
    assert content.index(b"moov") < content.index(b"mdat")
    frames = frames_of(tmp_path / "out.mp4")
    assert [frame.time for frame in frames] == pytest.approx(times)
    np.testing.assert_allclose(frames[-1].image[20, 20], colour, atol=4)


def counting_feed(count, *, live=False, gate=None):
    produced = []

    def read():
        if gate:
            gate.wait()
        for index in range(count):
            produced.append(index)
            yield Picture(index + 1, index / 30, NOISE[0])

    return Feed(Source("a", 30, PictureReader("a", 30, None, read, live=live))), produced


def test_a_recording_is_read_a_bounded_way_ahead_and_loses_nothing():
    feed, produced = counting_feed(200)
    numbers = []
    for batch in read_feeds([feed], threading.Event()):
        numbers += [arrival.picture.number for arrival in batch.arrivals]
        time.sleep(0.05 * (len(numbers) == 1))
        assert len(produced) <= len(numbers) + 5
    assert numbers == list(range(1, 201))


def test_a_silent_camera_holds_up_nobody_and_a_fast_one_drops_frames():
    gate = threading.Event()
    (camera, _), (recording, _) = counting_feed(5000, live=True, gate=gate), counting_feed(5)
    order = []
    for batch in read_feeds([camera, recording], threading.Event()):
        order += [arrival.feed for arrival in batch.arrivals]
        if len(order) == 5:
            gate.set()
            time.sleep(0.05)
    assert order[:5] == [recording] * 5
    assert camera.dropped > 0 and order.count(camera) + camera.dropped == 5000


@pytest.mark.parametrize(
    ("turn", "pixels"), [(0, "yuv420p"), (90, "yuvj420p"), (180, "yuv420p10le")]
)
def test_a_small_grey_picture_is_the_image_averaged_down(tmp_path, turn, pixels):
    def prepare(stream):
        stream.pix_fmt = pixels
        stream.set_display_rotation(turn)

    images = [texture(size=(322, 182), grain=32) // 2 + 60]
    (picture,) = frames_of(write_video(tmp_path / "a.mp4", images, prepare=prepare))
    grey = picture.grey(64)
    assert picture.size == picture.image.shape[1::-1] and max(grey.shape) == 64
    luma = cv2.cvtColor(picture.image, cv2.COLOR_RGB2GRAY)
    expected = cv2.resize(luma, grey.shape[::-1], interpolation=cv2.INTER_AREA)
    np.testing.assert_allclose(grey, expected, atol=4)
    of_rgb = Picture(1, 0, picture.image).planes(64)
    for plane, expected in zip(picture.planes(64), of_rgb, strict=True):
        np.testing.assert_allclose(plane, expected, atol=6)
    assert picture.grey(1000).shape == luma.shape
