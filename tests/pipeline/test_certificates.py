"""Streams over TLS, from servers on loopback with certificates made for the test."""

import contextlib
import functools
import http.server
import ssl
import threading

import numpy as np
import pytest
import trustme

from cuetrack_jax.errors import InputError
from cuetrack_jax.io.video import open_stream
from tests.pipeline.media import serving, write_video

AUTHORITY, STRANGER = trustme.CA(), trustme.CA()
RIGHT, MISNAMED = AUTHORITY.issue_cert("127.0.0.1"), AUTHORITY.issue_cert("camera.invalid")


@pytest.fixture
def folder(tmp_path):
    write_video(tmp_path / "a.ts", [np.zeros((48, 64, 3), np.uint8)] * 5)
    AUTHORITY.cert_pem.write_to_path(tmp_path / "authority.pem")
    STRANGER.cert_pem.write_to_path(tmp_path / "stranger.pem")
    MISNAMED.cert_chain_pems[0].write_to_path(tmp_path / "camera.pem")
    return tmp_path


@contextlib.contextmanager
def serving_tls(folder, certificate):
    """Yields its host and port, and the first line of each request that it gets."""
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.requestline)

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    certificate.configure_cert(context)
    handler = functools.partial(Handler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.handle_error = lambda *_: None
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()


def count_frames(url, trust=None):
    return len(list(open_stream(url, trust).read()))


@pytest.mark.parametrize("scheme", ["https", "rtsps", "rtmps"])
@pytest.mark.parametrize(
    ("certificate", "trust"), [(RIGHT, None), (RIGHT, "stranger.pem"), (MISNAMED, "authority.pem")]
)
def test_an_untrusted_server_is_told_nothing(folder, scheme, certificate, trust):
    with (
        serving_tls(folder, certificate) as (host, requests),
        pytest.raises(InputError, match=r"certificate is not trusted.*`trust`") as refusal,
    ):
        open_stream(f"{scheme}://me:secret@{host}/a.ts", trust and folder / trust)
    assert not requests and "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("certificate", "trust"), [(RIGHT, "authority.pem"), (MISNAMED, "camera.pem")]
)
def test_an_authority_or_a_cameras_own_certificate_can_be_trusted(folder, certificate, trust):
    with serving_tls(folder, certificate) as (host, requests):
        assert count_frames(f"https://{host}/a.ts", folder / trust) == 5
        with pytest.raises(InputError, match="cannot be opened"):  # It speaks only HTTP.
            open_stream(f"rtsps://{host}/a", folder / trust)
    assert requests[-1].startswith("OPTIONS rtsps://")


def test_the_systems_authorities_are_trusted_beside_the_file(folder, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(folder / "authority.pem"))
    with serving_tls(folder, RIGHT) as (host, _):
        for trust in (None, folder / "stranger.pem"):
            assert count_frames(f"https://{host}/a.ts", trust) == 5


def test_the_pieces_of_a_playlist_are_checked_too(folder):
    def play(piece):
        lines = ["#EXTM3U", "#EXT-X-TARGETDURATION:1", "#EXTINF:1,", piece, "#EXT-X-ENDLIST\n"]
        (folder / "a.m3u8").write_text("\n".join(lines))
        return count_frames(f"https://{host}/a.m3u8", folder / "authority.pem")

    with serving_tls(folder, RIGHT) as (host, _), serving_tls(folder, MISNAMED) as (other, asked):
        assert play("a.ts") == 5
        with pytest.raises(InputError, match=r"cannot be fetched \(SSLError"):
            play(f"https://{other}/a.ts")
    assert not asked


@pytest.mark.parametrize(("name", "cause"), [("a.ts", "holds no cert"), ("b.pem", "no such file")])
def test_a_wrong_file_to_trust_is_named(folder, name, cause):
    with serving(folder) as url, pytest.raises(InputError, match=f"{name}: {cause}"):
        open_stream(f"{url}/a.ts", folder / name)
