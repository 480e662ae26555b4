"""RTSP and MJPEG cameras on loopback, which a test can unplug."""

import contextlib
import io
import itertools
import re
import socket
import socketserver
import struct
import threading
import time
from fractions import Fraction

import av
from PIL import Image

FPS = 25
_DESCRIPTION = (
    "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=camera\r\nc=IN IP4 127.0.0.1\r\nt=0 0\r\n"
    "m=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=fmtp:96 packetization-mode=1\r\n"
    "a=control:video\r\n"
)


class Camera(socketserver.ThreadingTCPServer):
    """Shows `image` to every client while it is `on`, and hangs up on them otherwise.

    With `seconds`, it plays a recording of that length.
    """

    daemon_threads = True

    def __init__(self, kind, image, seconds=None):
        super().__init__(("127.0.0.1", 0), {"rtsp": _Rtsp, "mjpeg": _Mjpeg}[kind])
        self.image, self.on, self.frozen, self.calls = image, True, False, 0
        self.seconds = seconds
        scheme = "rtsp" if kind == "rtsp" else "http"
        self.url = f"{scheme}://me:secret@127.0.0.1:{self.server_address[1]}/live?key=secret"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.on = False
        self.shutdown()
        self.server_close()


class _Handler(socketserver.StreamRequestHandler):
    def handle(self):
        self.server.calls += 1
        if self.server.on:
            with contextlib.suppress(OSError):
                self.serve()
                self.request.shutdown(socket.SHUT_RDWR)

    def request_text(self):
        return b"".join(itertools.takewhile(bytes.strip, self.rfile)).decode()

    def images(self):
        count = self.server.seconds and round(self.server.seconds * FPS)
        for _ in itertools.islice(itertools.count(), count):
            if not self.server.on:
                return
            if not self.server.frozen:
                yield self.server.image
            time.sleep(1 / FPS)


class _Mjpeg(_Handler):
    def serve(self):
        self.request_text()
        self.wfile.write(
            b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace;boundary=f\r\n\r\n"
        )
        for image in self.images():
            Image.fromarray(image).save(jpeg := io.BytesIO(), "JPEG", quality=95)
            head = b"--f\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % jpeg.tell()
            self.wfile.write(head + jpeg.getvalue() + b"\r\n")


class _Rtsp(_Handler):
    def serve(self):
        while request := self.request_text():
            method, number = request.split()[0], re.search(r"CSeq: (\d+)", request)[1]
            span = f"a=range:npt=0-{self.server.seconds or ''}\r\n"
            body = _DESCRIPTION.replace("m=", f"{span}m=") if method == "DESCRIBE" else ""
            self.wfile.write(
                f"RTSP/1.0 200 OK\r\nCSeq: {number}\r\nSession: 1\r\n"
                "Transport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n"
                f"Content-Length: {len(body)}\r\n\r\n{body}".encode()
            )
            if method == "PLAY":
                return self.play()
        return None

    def play(self):
        """H.264 in RTP, each unit in a packet of its own, inside the RTSP connection."""
        encoder, counter = av.CodecContext.create("libx264", "w"), itertools.count()
        encoder.height, encoder.width = self.server.image.shape[:2]
        encoder.pix_fmt, encoder.time_base = "yuv420p", Fraction(1, FPS)
        encoder.options = {"tune": "zerolatency", "x264-params": "slice-max-size=1400"}
        for index, image in enumerate(self.images()):
            frame = av.VideoFrame.from_ndarray(image, format="rgb24")
            frame.pts = index
            data = b"".join(map(bytes, encoder.encode(frame)))
            units = re.split(b"\0?\0\0\1", data)[1:]
            for place, unit in enumerate(units, start=1):
                kind = 96 | 128 * (place == len(units))  # the mark of a frame's last packet
                head = struct.pack(">BBHII", 128, kind, next(counter), index * 90_000 // FPS, 1)
                self.wfile.write(struct.pack(">cBH", b"$", 0, len(head + unit)) + head + unit)
