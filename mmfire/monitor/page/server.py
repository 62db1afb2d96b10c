"""The web server of the operator's page.

It has one thread, and browsers ask it for what they show. So the checking of frames never waits
for a browser, and all browsers together can use one core at most.
"""

import gzip
import json
import logging
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import simplejpeg
import uvicorn
from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from mmfire.errors import MmfireError
from mmfire.maps import map_script, map_style
from mmfire.media.images import shrink
from mmfire.monitor.feedback import AlarmRecord, DrawnZone
from mmfire.monitor.log import Verdict
from mmfire.monitor.page.access import AccessControl, is_loopback
from mmfire.monitor.page.status import WatchStatus, takes_zones, zoom_region
from mmfire.monitor.pipeline import ProcessedFrame
from mmfire.monitor.recordings import Recorder
from mmfire.monitor.settings import WatchSettings, Zone
from mmfire.monitor.watch import Watch

logger = logging.getLogger(__name__)

LISTED_ALARMS = 50  # unless a request asks for more
_STATUS_SECONDS = 0.5  # for which all browsers get the same status, unless something has happened
_TILE_SIDE, _THUMBNAIL_SIDE = 480, 240  # pixels
_MOST_BODY_BYTES = 10_000
_Body = TypeVar("_Body", bound=BaseModel)


class _NewVerdict(BaseModel):
    verdict: Verdict


class _NewZone(BaseModel):
    camera: str
    view: str | None = None
    place: Zone


class _StatusReply(NamedTuple):
    key: tuple[Any, ...]
    made_at: float
    plain: bytes
    compressed: bytes


def listen(host: str, port: int, settings: WatchSettings) -> socket.socket:
    """Open the page's port. A host that other machines can reach needs a password."""
    if not (settings.page_password or is_loopback(host)):
        raise MmfireError(
            f"other machines can reach {host}, so the page needs a password: set page_password "
            "in cameras.toml, or the variable MMFIRE_PAGE_PASSWORD"
        )
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise MmfireError(f"the page cannot be served at {host}:{port}: {error.strerror}") from None


@contextmanager
def serve(watch: Watch, listener: socket.socket, host: str) -> Iterator[None]:
    """Record the alarms of an opened watch, and serve its page. `host` is the listener's."""
    config = uvicorn.Config(
        OperatorPage(watch).application(host),
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="error",
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=1,
    )
    server, port = uvicorn.Server(config), listener.getsockname()[1]
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    shown = {"0.0.0.0": "localhost", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
    logger.info("The operator's page is at http://%s:%d/", shown, port)
    try:
        yield
    finally:
        server.should_exit = True
        thread.join(3)


class OperatorPage:
    """The routes of the page. docs/operator_page.md describes those that scripts may use."""

    def __init__(self, watch: Watch) -> None:
        self.watch = watch
        megabytes = watch.settings.recording_megabytes or watch.settings.snapshot_megabytes
        self.recorder = Recorder(watch.recordings, megabytes, self._valued_alarms)
        self.status = WatchStatus(watch, self.recorder)
        self._reply: _StatusReply | None = None
        self._tile = lru_cache(2 * len(watch.settings.cameras))(_tile)
        self._zoomed = lru_cache(2 * LISTED_ALARMS)(_zoomed)
        watch.frame_listeners.append(self._record)

    def application(self, host: str) -> Starlette:
        """The ASGI application, for a server that listens at `host`."""
        settings = self.watch.settings
        routes = [
            Route("/api/status", self._status),
            Route("/api/picture", self._picture),
            Route("/api/alarms/{id}", self._review),
            Route("/api/alarms/{id}/frames/{number:int}", self._frame),
            Route("/api/alarms/{id}/snapshot", self._snapshot),
            Route("/api/alarms/{id}/thumbnail", self._thumbnail),
            Route("/api/alarms/{id}/verdict", self._judge, methods=["POST"]),
            Route("/api/zones", self._add_zone, methods=["POST"]),
            Route("/api/zones/{id}", self._remove_zone, methods=["DELETE"]),
            Route("/map.js", _constant(map_script(), "text/javascript")),
            Route("/map.css", _constant(map_style(), "text/css")),
            Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
        ]
        guard = Middleware(AccessControl, [host, *settings.page_hosts], settings.page_password)
        return Starlette(routes=routes, middleware=[guard], max_body_size=_MOST_BODY_BYTES)

    def _record(self, processed: ProcessedFrame) -> None:
        pipeline = self.watch.pipelines[processed.camera]
        alarm_ids = [event.id for event in processed.events if event.kind == "alarm"]
        key, found = (processed.camera, processed.view), processed.result.detections
        self.recorder.add(key, processed.frame, found, alarm_ids, pipeline.timing.is_slow)
        self.recorder.keep_views(processed.camera, [view.name for view in pipeline.views.all])

    def _valued_alarms(self) -> set[str]:
        records = self.watch.history.records.values()
        return {r.event.id for r in records if r.is_active or r.verdict == "fire"}

    async def _status(self, request: Request) -> Response:
        try:
            count = max(0, int(request.query_params.get("alarms", LISTED_ALARMS)))
        except ValueError:
            raise HTTPException(400, "alarms must be a whole number.") from None
        key, reply = (count, self.watch.log.last_number), self._reply
        if not reply or reply.key != key or time.monotonic() - reply.made_at > _STATUS_SECONDS:
            plain = json.dumps(self.status.summary(count)).encode()
            reply = self._reply = _StatusReply(
                key, time.monotonic(), plain, gzip.compress(plain, 1)
            )
        if "gzip" in request.headers.get("accept-encoding", ""):
            return Response(reply.compressed, 200, {"Content-Encoding": "gzip"}, "application/json")
        return Response(reply.plain, media_type="application/json")

    async def _picture(self, request: Request) -> Response:
        query = request.query_params
        key = query.get("camera", ""), query.get("view") or None
        if query.get("size") == "tile" and key in self.status.tiles:
            return _jpeg(self._tile(self.status.tiles[key][1].jpeg), lasting="time" in query)
        if not (picture := self.recorder.newest(key)):
            raise HTTPException(404, "There is no picture of this view.")
        return _jpeg(picture.jpeg, lasting="time" in query)

    async def _review(self, request: Request) -> Response:
        return JSONResponse(self.status.review(self._alarm(request)))

    async def _frame(self, request: Request) -> Response:
        alarm, store = self._alarm(request).event, self.watch.recordings
        file = store.file(alarm.id, request.path_params["number"]) if alarm.id in store else None
        return _jpeg(_read(file))

    async def _snapshot(self, request: Request) -> Response:
        return _jpeg(_read(self.watch.log.snapshot(self._alarm(request).event)))

    async def _thumbnail(self, request: Request) -> Response:
        alarm, store = self._alarm(request).event, self.watch.recordings
        recording = store.read(alarm.id)
        file = store.file(alarm.id, recording.alarm_frame) if recording else None
        return _jpeg(
            self._zoomed(file or self.watch.log.snapshot(alarm), *zoom_region(alarm.place))
        )

    async def _judge(self, request: Request) -> Response:
        record, body = self._alarm(request), await _body(request, _NewVerdict)
        await self._change(self.watch.judge, record.event.id, body.verdict)
        return await self._review(request)

    async def _add_zone(self, request: Request) -> Response:
        zone = DrawnZone(**(await _body(request, _NewZone)).model_dump())
        pipeline = self.watch.pipelines.get(zone.camera)
        if not (pipeline and takes_zones(pipeline, zone.view)):
            raise HTTPException(404, "The watch does not know this view yet.")
        await self._change(self.watch.zones.add, zone)
        logger.info("%s: an ignore zone was drawn at %s", zone.camera, zone.place)
        return JSONResponse(zone.model_dump())

    async def _remove_zone(self, request: Request) -> Response:
        await self._change(self.watch.zones.remove, request.path_params["id"])
        return JSONResponse({})

    async def _change(self, action: Callable[..., None], *args: Any) -> None:
        """A change waits for the disk, so it must not hold up the other requests."""
        try:
            await run_in_threadpool(action, *args)
        except MmfireError as error:
            raise HTTPException(409, str(error)) from None
        except OSError as error:
            raise HTTPException(507, f"The disk cannot be written: {error.strerror}.") from None
        self._reply = None

    def _alarm(self, request: Request) -> AlarmRecord:
        if not (record := self.watch.history.records.get(request.path_params["id"])):
            raise HTTPException(404, "This alarm is not in the log.")
        return record


async def _body(request: Request, kind: type[_Body]) -> _Body:
    try:
        return kind.model_validate_json(await request.body())
    except ClientDisconnect:
        raise HTTPException(400, "The request was cut off.") from None
    except ValidationError as error:
        first = error.errors()[0]
        place = " ".join(map(str, first["loc"])) or "The request"
        raise HTTPException(400, f"{place}: {first['msg']}") from None


def _constant(text: str, media_type: str) -> Callable[[Request], Any]:
    async def respond(_: Request) -> Response:
        return Response(text, media_type=media_type)

    return respond


def _read(file: Path | None) -> bytes:
    try:
        if file:
            return file.read_bytes()
    except OSError:  # it has just made room for newer ones
        pass
    raise HTTPException(404, "This picture is no longer stored.")


def _jpeg(content: bytes, lasting: bool = True) -> Response:
    """A browser may keep a `lasting` picture, because its address will never give another."""
    headers = {"Cache-Control": "private, max-age=3600"} if lasting else {}
    return Response(content, headers=headers, media_type="image/jpeg")


def _tile(jpeg: bytes) -> bytes:
    return _shrunk(jpeg, _TILE_SIDE, [0, 0, 1, 1])


def _zoomed(file: Path | None, *region: float) -> bytes:
    try:
        return _shrunk(_read(file), _THUMBNAIL_SIDE, list(region))
    except ValueError:
        raise HTTPException(404, "This picture is damaged.") from None


def _shrunk(jpeg: bytes, side: int, region: list[float]) -> bytes:
    """A region of a JPEG, in fractions of it, as a JPEG of at most `side` pixels."""
    pixels = simplejpeg.decode_jpeg(jpeg, min_width=round(side / (region[2] - region[0])))
    left, top, right, bottom = np.multiply(region, pixels.shape[1::-1] * 2).astype(int)
    cropped = shrink(pixels[top : bottom + 1, left : right + 1], side)
    return simplejpeg.encode_jpeg(np.ascontiguousarray(cropped), 80, colorsubsampling="420")
