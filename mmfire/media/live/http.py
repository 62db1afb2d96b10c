"""Cameras with an HTTP address: single pictures, MJPEG, and the way in for other video."""

import math
import re
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

import requests
import urllib3
from requests.auth import AuthBase, HTTPBasicAuth, HTTPDigestAuth

from mmfire.compat.http import BoundedSession
from mmfire.media.live import certificates
from mmfire.media.live.source import (
    NO_ANSWER,
    NO_PICTURES,
    WRONG_LOGIN,
    Arrivals,
    PictureDecoder,
    Source,
    SourceError,
    SourceKind,
)
from mmfire.media.live.streams import read_stream

_MOST_BYTES = 64 << 20  # in one picture
_CHUNK, _SNIFFED = 1 << 16, 16  # bytes
_MOST_REDIRECTS = 5
_JPEG = b"\xff\xd8\xff"
_OTHER_PICTURE = re.compile(rb"\x89PNG|BM|RIFF....WEBP|II\*\0|MM\0\*|GIF8", re.DOTALL)
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")  # not a stuffed byte, restart marker or filler
_START, _END = 0xD8, 0xD9
_DIGEST = re.compile(r'(?i)digest (?!.*algorithm="?SHA-(512-256|256-sess))')  # requests lacks those


class HttpReader:
    """Reads one camera. Between requests, it remembers the camera's login and certificate."""

    def __init__(self, source: Source) -> None:
        self.source, self._decode = source, PictureDecoder()
        url = urlsplit(source.address)
        self._url = url._replace(netloc=url.netloc.rpartition("@")[2]).geturl()
        self._login = url.username and (unquote(url.username), unquote(url.password or ""))
        self._auth: AuthBase | None = None
        self._fingerprint: str | None = None
        self._kind = SourceKind.SINGLE  # until one reply has held several pictures

    def read(self) -> Arrivals:
        """The frames of one request."""
        try:
            with self._answer() as reply:
                yield from self._arrivals(reply)
        except requests.exceptions.SSLError:
            raise SourceError("the secure connection failed; check the certificate") from None
        except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:
            raise SourceError(_cause(error)) from None

    def _arrivals(self, reply: requests.Response) -> Arrivals:
        body, media_type = _Body(reply, self.source.timeout), reply.headers.get("Content-Type", "")
        start, has_length = body.peek(), "Content-Length" in reply.headers
        is_multipart = "multipart" in media_type.lower() or start.lstrip().startswith(b"--")
        if is_multipart or (start.startswith(_JPEG) and not (has_length and "image" in media_type)):
            yield from self._jpegs(body)
        elif start.startswith(_JPEG) or _OTHER_PICTURE.match(start) or "image/" in media_type:
            yield self._decode(b"".join(body.chunks()))
        elif not start or start.lstrip().startswith((b"<", b"{")):
            raise SourceError("the address gives a web page or an empty reply, not a picture")
        elif has_length or b"#EXTM3U" in start:  # FFmpeg must seek in it, or fetch its parts
            reply.close()
            yield from read_stream(self.source)
        else:
            body.is_endless = True
            yield from read_stream(self.source, body)

    def _jpegs(self, body: "_Body") -> Arrivals:
        due = -math.inf
        for number, jpeg in enumerate(split_jpegs(body.chunks())):
            if number:
                self._kind = SourceKind.MJPEG
            if (now := time.monotonic()) >= due:
                due = now + self.source.gap
                yield self._decode(jpeg, self._kind)
            body.start_picture()
        if due == -math.inf:
            raise SourceError(NO_PICTURES)

    def _answer(self) -> requests.Response:
        try:
            return self._follow_redirects()
        except requests.exceptions.SSLError:
            if not self._url.startswith("https:"):
                raise
        pem = certificates.pinned_certificate(self.source)
        self._fingerprint = pem and certificates.fingerprint(pem)
        return self._follow_redirects()

    def _follow_redirects(self) -> requests.Response:
        url = self._url
        for _ in range(_MOST_REDIRECTS + 1):
            reply = self._get(url)
            if reply.status_code == 200:
                return reply
            reply.close()
            if not reply.is_redirect:
                status = f"the camera answers with HTTP status {reply.status_code}"
                raise SourceError(WRONG_LOGIN if reply.status_code == 401 else status)
            url = urljoin(url, reply.headers["Location"])
        raise SourceError("the camera's address redirects too many times")

    def _get(self, url: str) -> requests.Response:
        """The password goes only to the camera itself, and only in the form that it asks for."""
        session = BoundedSession(self.source.timeout, self._fingerprint)
        session.headers.update({"Connection": "close", "Accept-Encoding": "identity"})
        trusted = certificates.authorities_file()
        if not self._login or session.should_strip_auth(self._url, url):
            return session.get(url, verify=trusted)
        reply = session.get(url, auth=self._auth, verify=trusted)
        if reply.status_code not in (401, 403):
            return reply
        reply.close()
        user, password = self._login
        is_digest = "digest" in reply.headers.get("WWW-Authenticate", "").lower()
        basic = HTTPBasicAuth(user.encode(), password.encode())
        self._auth = _DigestAuth(user, password) if is_digest else basic
        return session.get(url, auth=self._auth, verify=trusted)


def split_jpegs(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Each JPEG in a stream of bytes, as soon as its end arrives, whatever lies between them.

    Cheap cameras get boundaries and lengths wrong, so we go by the JPEG markers alone. A JPEG that
    is cut short is given as it is, for the decoder to refuse.
    """
    buffer, place, is_inside = bytearray(), 0, False
    for chunk in chunks:
        buffer += chunk
        while True:
            if not is_inside:
                start = buffer.find(_JPEG)
                del buffer[: start if start >= 0 else -len(_JPEG)]
                if start < 0:
                    break
                place, is_inside = 2, True
            if not (marker := _MARKER.search(buffer, place)):
                place = max(place, len(buffer) - 1)
                break
            code, after = marker[0][1], marker.end()
            if code in (_START, _END):
                end = after if code == _END else marker.start()
                yield bytes(buffer[:end])
                del buffer[:end]
                is_inside = False
            elif after + 2 <= len(buffer):  # step over the segment: it may hold a thumbnail
                place = after + int.from_bytes(buffer[after : after + 2], "big")
            else:
                break
    if is_inside:
        yield bytes(buffer)


class _Body:
    """A reply's body, with limits on the time and the size of each picture in it."""

    def __init__(self, reply: requests.Response, timeout: float) -> None:
        self._raw, self._timeout, self._ahead = reply.raw, timeout, b""
        self._raw.enforce_content_length = False  # cameras get it wrong; the decoder is the judge
        self.is_endless = False  # for video, whose reader has limits of its own
        self.start_picture()

    def start_picture(self) -> None:
        self._deadline, self._room = time.monotonic() + self._timeout, _MOST_BYTES

    def peek(self) -> bytes:
        while len(self._ahead) < _SNIFFED and (chunk := self._receive(_SNIFFED)):
            self._ahead += chunk
        return self._ahead

    def read(self, size: int = _CHUNK) -> bytes:
        data, self._ahead = self._ahead[:size], self._ahead[size:]
        return data or self._receive(size)

    def chunks(self) -> Iterator[bytes]:
        return iter(self.read, b"")

    def _receive(self, size: int) -> bytes:
        data: bytes = self._raw.read1(size, decode_content=True) or b""
        self._room -= len(data)
        if not self.is_endless and self._room < 0:
            raise SourceError(f"the camera sends more than {_MOST_BYTES >> 20} MB for one picture")
        if not self.is_endless and time.monotonic() > self._deadline:
            raise SourceError(f"no whole picture arrived within {self._timeout:g} seconds")
        return data


class _DigestAuth(HTTPDigestAuth):
    def handle_401(self, r: requests.Response, **kwargs: Any) -> requests.Response:
        """Cameras offer several challenges, which requests would join into one that is invalid."""
        offers = r.raw.headers.getlist("WWW-Authenticate")
        r.headers["WWW-Authenticate"] = next(filter(_DIGEST.match, offers), "")
        if r.status_code == 401:
            r.connection.close()  # the camera closes it too, and a request on it would be lost
        return super().handle_401(r, **kwargs)


def _cause(error: BaseException) -> str:
    """The system's own words for it. The text of the outer errors names the URL."""
    causes = [error]
    while cause := causes[-1].__cause__ or causes[-1].__context__:
        causes.append(cause)
    if any(isinstance(cause, TimeoutError) for cause in causes):
        return NO_ANSWER
    reason = getattr(causes[-1], "strerror", None) or type(causes[-1]).__name__
    return f"the connection failed: {reason}"
