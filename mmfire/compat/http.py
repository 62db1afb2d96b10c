"""The limits that requests lacks, so that a slow or endless HTTP reply holds nothing up.

mmfire's own requests use `BoundedSession`. Apprise takes no session from its caller and reads each
reply whole, so `limited_replies` patches requests. Outside that block, requests works as usual.
"""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

import requests
import urllib3
from requests.adapters import HTTPAdapter
from urllib3.connection import HTTPConnection, HTTPSConnection

MOST_BYTES = 4 << 20

_seconds: ContextVar[float | None] = ContextVar("seconds", default=None)
_build_response = HTTPAdapter.build_response


class BoundedSession(requests.Session):
    """A session whose requests return within `seconds`, as soon as the reply's headers are there.

    It follows no redirect, and leaves the body to the caller, who must close the reply. With
    `fingerprint`, it accepts only the certificate with that SHA-256 digest, whatever its name.
    """

    def __init__(self, seconds: float, fingerprint: str | None = None) -> None:
        super().__init__()
        self.seconds, self.stream = seconds, True
        self.mount("http://", _Adapter())
        self.mount("https://", _Adapter(fingerprint))

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        """Send one request, with a limit on its total time."""
        options["timeout"] = urllib3.Timeout(total=self.seconds)
        return super().send(request, **options)

    def get_redirect_target(self, resp: requests.Response) -> None:
        """There is none. Otherwise requests reads the whole body of a redirect."""


class _Connection(HTTPConnection):
    def getresponse(self) -> Any:
        # A socket's timeout starts again with each byte. Here, `timeout` is the time that is left.
        timer = threading.Timer(self.timeout, _hang_up, [self.sock])  # type: ignore[arg-type]
        timer.daemon = True
        timer.start()
        try:
            return super().getresponse()
        finally:
            timer.cancel()


class _SecureConnection(_Connection, HTTPSConnection):
    pass


def _hang_up(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


class _Adapter(HTTPAdapter):
    def __init__(self, fingerprint: str | None = None) -> None:
        super().__init__()
        self.fingerprint = fingerprint

    def get_connection_with_tls_context(self, *args: Any, **options: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(*args, **options)
        if pool.ConnectionCls in (HTTPConnection, HTTPSConnection):  # not that of a SOCKS proxy
            pool.ConnectionCls = _SecureConnection if pool.scheme == "https" else _Connection
        return pool

    def cert_verify(self, conn: Any, url: str, verify: Any, cert: Any) -> None:
        super().cert_verify(conn, url, verify and not self.fingerprint, cert)
        if self.fingerprint:
            conn.assert_fingerprint = self.fingerprint


@contextmanager
def limited_replies(seconds: float) -> Iterator[None]:
    """In this thread, cut the body of each reply after `seconds`, or at MOST_BYTES."""
    token = _seconds.set(seconds)
    try:
        yield
    finally:
        _seconds.reset(token)


def _build_limited_response(self: HTTPAdapter, req: Any, resp: Any) -> requests.Response:
    response = _build_response(self, req, resp)
    if (seconds := _seconds.get()) is None:
        return response
    body, deadline = bytearray(), time.monotonic() + seconds
    with suppress(urllib3.exceptions.HTTPError):  # the status still says if it was accepted
        while len(body) < MOST_BYTES and time.monotonic() < deadline:
            if not (chunk := resp.read1(MOST_BYTES - len(body), decode_content=True)):
                break
            body += chunk
    response.close()
    vars(response).update(_content=bytes(body), _content_consumed=True)
    return response


HTTPAdapter.build_response = _build_limited_response  # type: ignore[method-assign]
