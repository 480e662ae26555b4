"""Pictures from video files and stream URLs."""

import functools
import re
from pathlib import Path

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.pictures import PictureReader, Pictures
from cuetrack_jax.io.video_decoder import Decoder

_LIVE_SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "rtp", "udp")
_OTHER_SCHEMES = ("http", "https", "tcp")  # These wait for the reader, and often carry recordings.


def open_video(path: Path, *, square_pixels: bool = True) -> PictureReader:
    """The pictures as a player shows them, or without `square_pixels` at their stored size."""
    # FFmpeg would take the start of a relative name such as 12:30.mp4 for a protocol.
    reopen = functools.partial(Decoder, path.absolute(), str(path), square_pixels=square_pixels)
    video = reopen()
    return PictureReader(path.stem, video.fps, video.length, lambda: reopen().read(), (path,))


def open_stream(url: str) -> PictureReader:
    """Passwords and keys can be in a URL's user part, path or query, so only its host is shown."""
    scheme, _, rest = url.partition("://")
    if (scheme := scheme.lower()) not in (*_LIVE_SCHEMES, *_OTHER_SCHEMES):
        raise InputError(f"a stream's URL starts with {', '.join(_OTHER_SCHEMES + _LIVE_SCHEMES)}")
    host = _host(rest)
    connect = functools.partial(Decoder, f"{scheme}://{rest}", f"{scheme}://{host}/...")
    unread = [connect()]

    def read() -> Pictures:
        yield from (unread.pop() if unread else connect()).read()

    video = unread[0]
    live = scheme in _LIVE_SCHEMES or video.untimed
    name = re.sub(r"[^\w.]+", "-", host).strip("-") or "stream"
    return PictureReader(name, video.fps, video.length, read, live=live, repeatable=False)


def _host(address: str) -> str:
    """The host and port, or nothing where a part of a password or key could be taken for them."""
    match = re.fullmatch(r"(?:[^/?#]*@)?([\w.\-]+|\[[\da-fA-F:]+\])(:\d+)?([/?#][^@]*)?", address)
    return match[1] + (match[2] or "") if match else ""
