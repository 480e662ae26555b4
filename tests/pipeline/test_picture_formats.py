"""Pages, depths, colour matrices and rates that are easily misread."""

import av
import cv2
import numpy as np
import pytest
from av.video.reformatter import Colorspace
from PIL import Image

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.images import open_images
from cuetrack_jax.io.video import open_stream, open_video
from tests.pipeline.media import serving, write_video

RAMP = np.tile(np.linspace(0, 1, 64), (48, 1))


def scenes(low, high):
    """A ramp over half of the range, and in the last picture alone a patch at its top."""
    pictures = [np.round(low + (high - low) * RAMP / 2) for _ in range(7)]
    pictures[-1][8:24, 8:24] = high
    return [one.astype(np.uint16) for one in pictures]


def write_frames(path, frames, codec="ffv1", **tags):
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, 25)
        stream.width, stream.height = frames[0].width, frames[0].height
        stream.pix_fmt = frames[0].format.name
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)
        for frame in [*frames, None]:
            container.mux(stream.encode(frame))
    return path


def as_frame(values, name):
    frame = av.VideoFrame(*values.shape[::-1], name)
    for index, plane in enumerate(frame.planes):
        stored = np.frombuffer(plane, np.uint16).reshape(plane.height, -1)
        stored[:, : plane.width] = 2 ** (frame.format.components[0].bits - 1) if index else values
    return frame


def images_of(reader):
    return [picture.image for picture in reader.read()]


def assert_steadily_stretched(reader, caplog):
    images = images_of(reader)
    assert len(images) == 7 and images[0].shape == (48, 64, 3)
    for image in images:
        np.testing.assert_allclose(image[40, :, 1], 255 * RAMP[0] / 2, atol=3)
    assert images[-1][16, 16].min() >= 253
    images_of(reader)
    assert caplog.text.count("are read as black to white") == 1


@pytest.mark.parametrize("span", [(0, 4095), (7800, 8400)])
@pytest.mark.parametrize(("suffix", "colour"), [("png", 0), ("tif", 0), ("png", 1), ("tif", 1)])
def test_deep_images_get_one_scale(tmp_path, caplog, span, suffix, colour):
    paths = [tmp_path / f"{number}.{suffix}" for number in range(7)]
    for path, values in zip(paths, scenes(*span), strict=True):
        values[2, 2] = 65535  # a hot pixel
        cv2.imwrite(str(path), np.dstack([values] * 3) if colour else values)
    assert_steadily_stretched(open_images("a", paths, 30), caplog)


@pytest.mark.parametrize("kind", ["<u2", ">u2", "i4", "f4"])
def test_each_page_of_a_tiff_is_a_frame(tmp_path, caplog, kind):
    first, *others = (Image.fromarray(one.astype(kind)) for one in scenes(7800, 8400))
    first.save(tmp_path / "a.tiff", save_all=True, append_images=others)
    reader = open_video(tmp_path / "a.tiff")
    assert reader.length == 7 and not reader.states_rate
    assert_steadily_stretched(reader, caplog)


def test_a_cut_tiff_is_named(tmp_path):
    first, *others = (Image.new("L", (64, 48), grey) for grey in (10, 20, 30))
    first.save(path := tmp_path / "a.tif", save_all=True, append_images=others)
    assert [image[0, 0, 0] for image in images_of(open_video(path))] == [10, 20, 30]
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(InputError, match=r"a\.tif: not a readable image"):
        images_of(open_video(path))


@pytest.mark.parametrize(
    ("name", "span"),
    [
        ("gray16le", (0, 4095)),
        ("gray16le", (7800, 8400)),
        ("gray12le", (1000, 1300)),
        ("yuv420p10le", (0, 255)),
        ("yuv444p16le", (7800, 8400)),
    ],
)
def test_deep_video_gets_one_scale(tmp_path, caplog, name, span):
    path = write_frames(tmp_path / "a.mkv", [as_frame(one, name) for one in scenes(*span)])
    assert_steadily_stretched(open_video(path), caplog)


@pytest.mark.parametrize("length", [40, 1100])
def test_ordinary_ten_bit_video_that_begins_in_the_dark_is_left_alone(tmp_path, caplog, length):
    gains = [0.05] * (length // 2) + [1] * (length // 2)
    frames = [as_frame(64 + 876 * gain * RAMP[:4], "yuv420p10le") for gain in gains]
    path = write_frames(tmp_path / "a.mkv", frames)
    first = next(open_video(path).read()).image
    np.testing.assert_allclose(first[0, :, 0], 255 * 0.05 * RAMP[0], atol=3)
    assert not caplog.text
    with serving(tmp_path) as url:  # A stream cannot be surveyed, but soon follows.
        last = images_of(open_stream(f"{url}/a.mkv"))[-1]
    np.testing.assert_allclose(last[0, :, 0], 255 * RAMP[0], atol=3)


@pytest.mark.parametrize(
    ("size", "matrix", "tag"),
    [((1280, 720), "ITU709", 2), ((720, 576), "ITU601", 2), ((1280, 720), "ITU601", 6)],
)
def test_an_unnamed_colour_matrix_goes_by_the_size(tmp_path, size, matrix, tag):
    image = np.full((*size[::-1], 3), (200, 40, 90), np.uint8)
    frame = av.VideoFrame.from_ndarray(image, format="rgb24")
    frame = frame.reformat(format="yuv420p", dst_colorspace=Colorspace[matrix], dst_color_range=1)
    frame.colorspace = tag
    path = write_frames(tmp_path / "a.mp4", [frame], "libx264", colorspace=tag)
    np.testing.assert_allclose(images_of(open_video(path))[0][9, 9], image[9, 9], atol=3)


@pytest.mark.parametrize("is_full", [True, False])
def test_ycgco_is_read(tmp_path, is_full):
    red, green, blue = colour = (200, 40, 90)
    luma, chroma = green / 2 + (red + blue) / 4, [green / 2 - (red + blue) / 4, (red - blue) / 2]
    values = np.array([luma, *chroma]) * (1 if is_full else np.array([219, 224, 224]) / 255)
    values = (values + np.array([0 if is_full else 16, 128, 128])).round().astype(np.uint8)
    frame = av.VideoFrame.from_ndarray(np.tile(values[:, None, None], (48, 64)), format="yuv444p")
    tags = {"colorspace": 8, "color_range": 1 + is_full}
    frame.colorspace, frame.color_range = tags.values()
    path = write_frames(tmp_path / "a.mp4", [frame], "libx264", **tags)
    np.testing.assert_allclose(images_of(open_video(path))[0][9, 9], colour, atol=4)


def test_bare_frames_state_a_rate_only_if_their_codec_does(tmp_path):
    images = [np.zeros((48, 64, 3), np.uint8)] * 5
    stated = open_video(write_video(tmp_path / "a.h264", images, 10))
    assert stated.states_rate and stated.fps == 10
    assert open_video(write_video(tmp_path / "a.mp4", images, 25)).states_rate

    def untimed(stream):
        stream.options = {"x265-params": "vui-timing-info=0:log-level=none"}

    path = write_video(tmp_path / "a.hevc", images, 10, codec="libx265", prepare=untimed)
    (tmp_path / "a.mjpeg").write_bytes(5 * cv2.imencode(".jpg", images[0])[1].tobytes())
    assert not open_video(path).states_rate and not open_video(tmp_path / "a.mjpeg").states_rate
