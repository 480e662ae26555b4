"""Connecting to a stream. One that comes over TLS must show a trusted certificate.

FFmpeg checks none unless it is told to, and does not say why it refuses one.
"""

import contextlib
import functools
import io
import re
import socket
import ssl
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

import av
import certifi
from av.container import InputContainer

from cuetrack_jax.errors import InputError

STREAM_TIMEOUT = 20.0  # seconds of silence
_TLS_PORTS = {"https": 443, "rtsps": 322, "rtmps": 443}
_PEM = re.compile(f"{ssl.PEM_HEADER}.*?{ssl.PEM_FOOTER}", re.DOTALL)


def connect(url: str, label: str, trust: Path | None) -> InputContainer:
    """`trust` is a PEM file of further certificates: cameras' own, or an authority's."""
    # UDP loses packets, which smears the picture. Plain HTTP may redirect to HTTPS.
    options = {"rtsp_flags": "prefer_tcp", "tls_verify": "1", "ca_file": _usual_authorities()}
    if trust:
        options |= _trusting(url, trust)
    opened = functools.partial(av.open, url, timeout=STREAM_TIMEOUT, metadata_errors="replace")
    try:
        if not url.startswith("https:"):
            return opened(options=options)
        # FFmpeg would fetch a playlist's pieces unverified, so it is made to refuse playlists.
        formats = ",".join(av.formats_available - {"hls", "dash"})
        with contextlib.suppress(av.ArgumentError):
            return opened(options=options | {"format_whitelist": formats})
        return _open_playlist(url, label, options)
    except (av.FFmpegError, InputError):
        try:
            _handshake(url, options["ca_file"], check_name="verifyhost" not in options)
        except ssl.SSLCertVerificationError as error:
            raise InputError(
                f"{label}: its certificate is not trusted ({error.verify_message.rstrip('.')}); "
                "if it is the camera's own, give its PEM file as `trust`"
            ) from None
        raise


def _usual_authorities() -> str:
    """The system's, or those that SSL_CERT_FILE names. Windows and macOS may have no such file."""
    return ssl.get_default_verify_paths().cafile or certifi.where()


def _trusting(url: str, trust: Path) -> dict[str, str]:
    """FFmpeg's options for a server that the file vouches for, and none for another."""
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(trust)
    except OSError as error:
        cause = "holds no certificate in PEM form" if trust.is_file() else "no such file"
        raise InputError(f"{trust}: {cause}") from error
    try:
        shown, fields = _handshake(url, str(trust), check_name=False)
    except ssl.SSLCertVerificationError:
        return {}
    options = {"ca_file": str(trust)}
    if shown and shown in map(ssl.PEM_cert_to_DER_cert, _PEM.findall(trust.read_text("latin-1"))):
        # This very certificate is trusted, and a camera's seldom names the address that it has.
        names = [name for kind, name in fields.get("subjectAltName", ()) if kind != "email"]
        names += [name for ((kind, name), *_) in fields["subject"] if kind == "commonName"]
        options |= {"verifyhost": names[0]} if names else {}
    return options


def _handshake(url: str, authorities: str, *, check_name: bool) -> tuple[bytes | None, Any]:
    """The server's certificate, as bytes and as fields; None if it has none or is out of reach.

    Raises `ssl.SSLCertVerificationError` if the authorities do not vouch for it.
    """
    try:
        address = urlsplit(url)
        port = _TLS_PORTS[address.scheme]
        context = _context(authorities, check_name)
        with (
            socket.create_connection((address.hostname, address.port or port), 5) as plain,
            context.wrap_socket(plain, server_hostname=address.hostname) as secure,
        ):
            return secure.getpeercert(binary_form=True), secure.getpeercert()
    except ssl.SSLCertVerificationError:
        raise
    except (KeyError, ValueError, OSError):
        return None, {}


def _context(authorities: str, check_name: bool) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = check_name
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # A camera's own is trusted as it is.
    context.load_verify_locations(authorities)
    return context


def _open_playlist(url: str, label: str, options: dict[str, str]) -> InputContainer:
    """FFmpeg forgets its TLS options for the pieces of an HLS stream, so they are fetched here."""
    import urllib3  # only for this

    pool = urllib3.PoolManager(
        ssl_context=_context(options["ca_file"], check_name=False),
        assert_hostname=False if "verifyhost" in options else None,
        timeout=STREAM_TIMEOUT,
    )

    def fetch(address: str, asked: dict[str, str]) -> tuple[io.BytesIO, str]:
        """The content, and the address that it came from."""
        if not address.startswith(("http:", "https:")):
            raise InputError(f"{label}: has pieces that are encrypted or not on a web server")
        login = urllib3.util.parse_url(address).auth
        headers = urllib3.make_headers(basic_auth=unquote(login) if login else None)
        if "end_offset" in asked:
            headers["Range"] = f"bytes={asked['offset']}-{int(asked['end_offset']) - 1}"
        try:
            response = pool.request("GET", address, headers=headers)
        except urllib3.exceptions.HTTPError as error:  # Its text holds the address.
            cause = type(getattr(error, "reason", error)).__name__
            raise InputError(f"{label}: a piece cannot be fetched ({cause})") from None
        if response.status >= HTTPStatus.BAD_REQUEST:
            raise InputError(f"{label}: a piece cannot be fetched ({response.reason})")
        return io.BytesIO(response.data), urljoin(address, response.url or "")

    _, url = fetch(url, {})  # Pieces are named relative to where it has moved.
    return av.open(
        url,
        format="hls",
        options={"http_persistent": "0"},
        io_open=lambda address, flags, asked: fetch(address, asked)[0],
        metadata_errors="replace",
    )
