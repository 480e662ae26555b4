"""Small videos and a loopback server for the tests."""

import contextlib
import functools
import http.server
import threading

import av
import cv2
import numpy as np


def write_video(path, images, fps=30, *, codec="libx264", ticks=None, prepare=None, **opening):
    """`ticks` are the frames' times in periods of 1 / fps. `prepare` may change the stream."""
    with av.open(path, "w", options={"movflags": "+faststart"}, **opening) as container:
        stream = container.add_stream(codec, fps)
        stream.height, stream.width = images[0].shape[:2]
        if prepare:
            prepare(stream)
        for tick, image in zip(ticks or range(len(images)), images, strict=True):
            frame = av.VideoFrame.from_ndarray(image, format="rgb24")
            frame.pts = tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def squares(boxes, background):
    """A copy of the background with each x1, y1, x2, y2 filled white."""
    image = background.copy()
    for left, top, right, bottom in boxes:
        image[top:bottom, left:right] = 255
    return image


def find_squares(image):
    """A detector for those."""
    _, _, stats, _ = cv2.connectedComponentsWithStats((image.min(axis=2) > 200).astype(np.uint8))
    corners, sides = stats[1:, :2], stats[1:, 2:4]
    return np.hstack([corners, corners + sides]), np.full(len(corners), 0.9)


def texture(seed=0, size=(1280, 720), grain=16):
    """Smooth blobs, about `grain` pixels across."""
    shape = (size[1] // grain, size[0] // grain, 3)
    coarse = np.random.default_rng(seed).integers(0, 256, shape, np.uint8)
    return cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC)


@contextlib.contextmanager
def serving(folder):
    class Quiet(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    handler = functools.partial(Quiet, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
