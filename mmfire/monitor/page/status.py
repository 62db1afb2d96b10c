"""What the page is told of a watch, as JSON. No camera's address or password is part of it.

Nothing here takes a lock that the checking of frames holds for long, or waits for a model.
"""

import time
from datetime import datetime, timezone
from typing import Any
from urllib.parse import quote

import numpy as np

from mmfire.boxes import intersections
from mmfire.monitor.feedback import AlarmRecord
from mmfire.monitor.log import Event, timestamp
from mmfire.monitor.pipeline import CameraPipeline
from mmfire.monitor.recordings import RecordedPicture, Recorder, ViewKey
from mmfire.monitor.settings import Camera
from mmfire.monitor.triangulation import locate
from mmfire.monitor.views import View
from mmfire.monitor.watch import Watch

Json = dict[str, Any]

# All browsers get the same picture in a tile, for this long or, with many tiles, for longer.
_TILE_SECONDS, _MOST_NEW_TILES_A_SECOND = 5, 3
_LISTED_VIEW_SECONDS = 1800  # for which a view that is not part of a tour keeps its tile
_UNKNOWN_VIEW_SECONDS = 60  # without a picture of a known view, before the unknown one gets a tile
_HUNG_SECONDS = 30
_ZOOM_CONTEXT, _MOST_ZOOM = 3, 6
_ALARM_KEYS = (
    *("id", "number", "camera", "view", "time", "message", "label", "score", "place"),
    *("bearing", "bearing_error", "camera_position"),
)


class WatchStatus:
    """Reads a running watch. It is for one thread, the server's."""

    def __init__(self, watch: Watch, recorder: Recorder) -> None:
        self.watch, self.recorder = watch, recorder
        self.tiles: dict[
            ViewKey, tuple[float, RecordedPicture]
        ] = {}  # with the time when each was chosen
        self._records: dict[str, AlarmRecord] | None = None
        self._ranked: list[AlarmRecord] = []
        self._crossing: dict[str, list[Event]] = {}
        self._fixes: dict[str, Json] = {}

    def summary(self, alarm_count: int) -> Json:
        """The answer to `GET /api/status`, with so many alarms at most."""
        self._follow_log()
        cameras = [self._camera(camera) for camera in self.watch.settings.cameras]
        listed = {(camera["name"], view["name"]) for camera in cameras for view in camera["views"]}
        self.tiles = {key: tile for key, tile in self.tiles.items() if key in listed}
        return {
            "version": 1,
            "time": timestamp(),
            "cameras": cameras,
            "alarms": [self._alarm(record) for record in self._ranked[:alarm_count]],
            "more_alarms": max(0, len(self._ranked) - alarm_count),
            "problems": self._problems(),
        }

    def review(self, record: AlarmRecord) -> Json:
        """One alarm with its pictures. Without a recording, its snapshot is the only one."""
        self._follow_log()
        alarm, records = record.event, self.watch.history.records
        url = f"api/alarms/{quote(alarm.id, safe='')}"
        frames = []
        if recording := self.watch.recordings.read(alarm.id):
            start = recording.frames[recording.alarm_frame].seconds
            region = np.array([zoom_region(alarm.place)])
            frames = [
                {
                    "url": f"{url}/frames/{number}",
                    "time": _time_of(frame.time),
                    "seconds": round(frame.seconds - start, 1),
                    "places": [
                        box.place
                        for box in frame.boxes
                        if intersections(np.array([box.place]), region).any()
                    ],
                }
                for number, frame in enumerate(recording.frames)
            ]
        elif self.watch.log.snapshot(alarm):
            frames = [{"url": f"{url}/snapshot", "time": alarm.time, "seconds": 0, "places": []}]
        crossing = (records.get(other.id) for other in self._crossing.get(alarm.id, ()))
        return {
            "alarm": self._alarm(record) | {"recorded": recording is not None},
            "frames": frames,
            "alarm_frame": recording.alarm_frame if recording else 0,
            "zoom": zoom_region(alarm.place),
            "crossing": [self._alarm(other) for other in crossing if other],
            "quiet_seconds": {
                verdict: self.watch.quiet_seconds(alarm.camera, verdict)
                for verdict in ("false_alarm", "known_source")
            },
        }

    def _follow_log(self) -> None:
        records = self.watch.history.records
        if records is self._records:
            return
        self._records, self._fixes = records, {}
        self._ranked = sorted(reversed(records.values()), key=_rank)
        # Only the later of two alarms has their position in the log, but the page shows it on both.
        self._crossing = {}
        for record in records.values():
            if record.event.crosses and not record.is_dismissed:
                group = [record, *filter(None, map(records.get, record.event.crosses))]
                events = [member.event for member in group if not member.is_dismissed]
                for event in events if events[1:] else ():
                    self._crossing[event.id] = [other for other in events if other is not event]

    def _alarm(self, record: AlarmRecord) -> Json:
        return {key: getattr(record.event, key) for key in _ALARM_KEYS} | {
            **self._position(record.event),
            "open": record.end is None,
            "ended": record.end.time if record.end else None,
            "verdict": record.verdict,
            "quiet_until": record.judged.quiet_until if record.judged else None,
            "recorded": record.event.id in self.watch.recordings,
        }

    def _position(self, alarm: Event) -> Json:
        """It is worked out again, since one of the alarms that gave it may have been dismissed."""
        if alarm.id not in self._fixes:
            fix = locate(alarm, self._crossing.get(alarm.id, []))
            self._fixes[alarm.id] = {
                "position": fix.place[:2] if fix else None,
                "position_error_m": fix.place.error_m if fix else None,
            }
        return self._fixes[alarm.id]

    def _camera(self, camera: Camera) -> Json:
        pipeline = self.watch.pipelines[camera.name]
        state: str
        if live := self.watch.cameras.get(camera.name):
            status = live.status()
            state, reason = status.state, status.reason or live.feed.trouble
            if (alert := pipeline.health.blind) and alert.cause == "stopped":  # the last watch's
                state, reason = "starting", live.feed.trouble
        else:
            state, reason = "finished" if pipeline.is_finished else "playing", None
        return {
            "name": camera.name,
            "state": state,
            "reason": reason and reason.removeprefix("cannot see: "),
            "position": camera.position,
            "views": [self._view(pipeline, view) for view in self._listed_views(pipeline)],
        }

    def _listed_views(self, pipeline: CameraPipeline) -> list[View]:
        """A blurred picture of a camera that is turning must not add a tile."""
        known, unknown = pipeline.views.known[:], pipeline.views.unknown
        listed = [view for view in known if view.expected or view.away < _LISTED_VIEW_SECONDS]
        *times, unknown_time = (
            picture.frame.time
            if (picture := self.recorder.newest((pipeline.name, view.name)))
            else 0
            for view in [*listed, unknown]
        )
        if unknown not in known and (
            not times or unknown_time > max(times) + _UNKNOWN_VIEW_SECONDS
        ):
            listed.append(unknown)
        return listed or [unknown]

    def _view(self, pipeline: CameraPipeline, view: View) -> Json:
        key = pipeline.name, view.name
        lasts = max(_TILE_SECONDS, len(self.tiles) / _MOST_NEW_TILES_A_SECOND)
        newest, tile = self.recorder.newest(key), self.tiles.get(key)
        if newest and (not tile or (newest is not tile[1] and _since(tile[0]) >= lasts)):
            tile = self.tiles[key] = time.monotonic(), newest
        azimuth, fov = pipeline.views.geometry(view) or (None, None)
        return {
            "name": view.name,
            "picture_time": _time_of(newest.frame.time) if newest else None,
            "tile_time": _time_of(tile[1].frame.time) if tile else None,
            "azimuth": azimuth,
            "fov": fov,
            "ignore": pipeline.rules.zones(view.name),
            "takes_zones": takes_zones(pipeline, view.name),
            "zones": [zone.model_dump() for zone in self.watch.zones.of(*key)],
            "quiet_spots": [s._asdict() for s in self.watch.history.dismissals(*key).quiet_spots],
        }

    def _problems(self) -> list[str]:
        watch = self.watch
        problems = [
            f"Events are not reaching {worker.destination.name}."
            for worker in watch.queue.workers
            if worker.is_stuck
        ]
        if watch.clock() - watch.ticked_at > _HUNG_SECONDS:
            problems.append("The watch has hung, so cameras may not be checked. Restart it.")
        if failure := watch.log.failure:
            problems.append(f"The alarm log cannot be written: {failure.strerror}.")
        return problems + ([self.recorder.problem] if self.recorder.problem else [])


def takes_zones(pipeline: CameraPipeline, view: str | None) -> bool:
    """Whether zones may be drawn on a view. The name of an unknown one may go to another view."""
    return pipeline.rules.moving or any(known.name == view for known in pipeline.views.known[:])


def zoom_region(place: list[float] | None) -> list[float]:
    """The part of a frame that shows a place with its surroundings, in the shape of the frame.

    Both are left, top, right and bottom, in fractions of the frame.
    """
    low, high = np.reshape(place or [0, 0, 1, 1], (2, 2))
    side = np.clip(_ZOOM_CONTEXT * (high - low).max(), 1 / _MOST_ZOOM, 1)
    corner = np.clip((low + high - side) / 2, 0, 1 - side)
    return np.hstack([corner, corner + side]).round(4).tolist()


def _rank(record: AlarmRecord) -> int:
    """Open alarms without a verdict come first, then confirmed fires that are open."""
    return 2 if not record.is_active else 1 if record.verdict else 0


def _time_of(unix_time: float) -> str:
    return timestamp(datetime.fromtimestamp(unix_time, timezone.utc))


def _since(monotonic_time: float) -> float:
    return time.monotonic() - monotonic_time
