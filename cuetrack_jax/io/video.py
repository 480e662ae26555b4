"""Pictures from video files and stream URLs."""

import dataclasses
import functools
import re
from pathlib import Path

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.images import TIFF_SUFFIXES, open_images
from cuetrack_jax.io.pictures import PictureReader, Pictures
from cuetrack_jax.io.sequences import DEFAULT_FPS
from cuetrack_jax.io.video_colours import Colours
from cuetrack_jax.io.video_decoder import Decoder

_LIVE_SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "rtp", "udp")
_OTHER_SCHEMES = ("http", "https", "tcp")  # These wait for the reader, and often carry recordings.


def open_video(path: Path, *, square_pixels: bool = True) -> PictureReader:
    """The pictures as a player shows them, or without `square_pixels` at their stored size."""
    if path.suffix.lower() in TIFF_SUFFIXES:  # FFmpeg reads only the first page.
        return dataclasses.replace(open_images(path.stem, [path], DEFAULT_FPS), states_rate=False)
    # FFmpeg would take the start of a relative name such as 12:30.mp4 for a protocol.
    file = path.absolute()
    colours = Colours(str(path), file if file.is_file() else None)
    reopen = functools.partial(Decoder, file, str(path), colours, square_pixels=square_pixels)
    video = reopen()
    return PictureReader(
        path.stem,
        video.fps,
        video.length,
        lambda: reopen().read(),
        (path,),
        states_rate=video.states_rate,
    )


def open_stream(url: str, trust: Path | None = None) -> PictureReader:
    """`trust` is a PEM file of certificates to trust beside the system's.

    Passwords and keys can be in a URL's user part, path or query, so only its host is shown.
    """
    scheme, _, rest = url.partition("://")
    if (scheme := scheme.lower()) not in (*_LIVE_SCHEMES, *_OTHER_SCHEMES):
        raise InputError(f"a stream's URL starts with {', '.join(_OTHER_SCHEMES + _LIVE_SCHEMES)}")
    host = _host(rest)
    label = f"{scheme}://{host}/..."
    connect = functools.partial(Decoder, f"{scheme}://{rest}", label, Colours(label), trust=trust)
    unread = [connect()]

    def read() -> Pictures:
        yield from (unread.pop() if unread else connect()).read()

    video = unread[0]
    live = scheme in _LIVE_SCHEMES or video.untimed
    name = re.sub(r"[^\w.]+", "-", host).strip("-") or "stream"
    return PictureReader(
        name,
        video.fps,
        video.length,
        read,
        live=live,
        repeatable=False,
        states_rate=video.states_rate,
    )


def _host(address: str) -> str:
    """The host and port, or nothing where a part of a password or key could be taken for them."""
    match = re.fullmatch(r"(?:[^/?#]*@)?([\w.\-]+|\[[\da-fA-F:]+\])(:\d+)?([/?#][^@]*)?", address)
    return match[1] + (match[2] or "") if match else ""
