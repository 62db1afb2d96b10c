"""The events of a watch, and the alarm log that stores them.

The log has a JSON line for each event, with a snapshot beside it for each alarm.
"""

import errno
import json
import logging
import os
import threading
from bisect import bisect_right
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime, timezone
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal
from uuid import uuid4

import numpy as np

from mmfire.errors import MmfireError
from mmfire.files import write_text
from mmfire.media.images import write_image

logger = logging.getLogger(__name__)

FORMAT_VERSION = 2  # adds `view`, `bearing`, `cause` and the `log_failure` kinds

EventKind = Literal[
    "alarm", "alarm_ended", "blind", "blind_ended", "log_failure", "log_failure_ended", "verdict"
]
Verdict = Literal["fire", "false_alarm", "known_source", "undone"]
Cause = Literal["source", "picture", "warming_up", "model", "overloaded", "view_changed", "stopped"]

# The kinds that stay open until a later event ends them, and the kind of that event.
ENDED_BY: dict[EventKind, EventKind] = {
    "alarm": "alarm_ended",
    "blind": "blind_ended",
    "log_failure": "log_failure_ended",
}

MOST_EVENTS = 10_000
# A full or failing disk. Any other error at the start is a mistake in the settings.
DISK_ERRORS = errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EIO


def timestamp(time: datetime | None = None) -> str:
    """A time in UTC, or the present one, as events write it: in ISO 8601, to the millisecond."""
    return (time or datetime.now(timezone.utc)).isoformat(timespec="milliseconds")


@dataclass(frozen=True)
class Event:
    """One line of the alarm log. docs/monitoring.md describes its keys for users."""

    kind: EventKind
    camera: str
    message: str
    ends: str | None = None  # the id of the event that this one closes
    label: str | None = None
    score: float | None = None
    box: list[float] | None = None  # in the camera's pixels
    place: list[float] | None = None  # in fractions of the frame
    seconds: float | None = None  # into the recording, if the source is a file
    test: bool | None = None  # true if a person asked for it, to see that it arrives
    view: str | None = None  # None for the first view of a camera without named presets
    bearing: float | None = None  # degrees clockwise from true north
    bearing_error: float | None = None  # degrees to either side, at 95%
    camera_position: list[float] | None = None  # latitude and longitude
    position: list[float] | None = None  # of the fire, if its bearing crosses others
    position_error_m: float | None = None  # at 95%
    crosses: list[str] | None = None  # the ids of the alarms that have those other bearings
    alarm: str | None = None  # the id of the alarm that a verdict is about
    verdict: Verdict | None = None
    quiet_place: list[float] | None = None  # in fractions of the frame
    quiet_until: str | None = None
    cause: Cause | None = None  # why a camera is blind
    id: str = field(default_factory=lambda: uuid4().hex)
    time: str = field(default_factory=timestamp)
    number: int = 0  # this and the snapshot are set by the log
    snapshot: str | None = None
    version: int = FORMAT_VERSION  # a stored event keeps the one that it was written with

    def __str__(self) -> str:
        view = f", {self.view}" if self.view else ""
        when = "" if self.seconds is None else f" at {self.seconds:.1f} s"
        return f"{self.camera}{view}{when}: {self.message}"

    @property
    def unix_time(self) -> float:
        """The event's time, in seconds since 1970."""
        return datetime.fromisoformat(self.time).timestamp()

    @property
    def age(self) -> float:
        """The seconds that have passed since the event."""
        return (datetime.now(timezone.utc) - datetime.fromisoformat(self.time)).total_seconds()

    def ending(self, message: str) -> "Event":
        """A new event that ends this open one."""
        kind = ENDED_BY[self.kind]
        return Event(kind, self.camera, message, self.id, view=self.view, cause=self.cause)

    def to_json(self) -> dict[str, Any]:
        """The fields that are set. The version comes first: the log knows a torn line by it."""
        given = {key: value for key, value in asdict(self).items() if value is not None}
        return {"version": self.version, **given}


class AlarmLog:
    """The events of a watch, in memory and in `folder`. Threads may share it.

    While the file cannot be written, `failure` says why. Events then stay in memory, from where
    they are delivered, and they are written as soon as that is possible.
    """

    def __init__(self, folder: Path, snapshot_megabytes: float) -> None:
        self.folder, self.file = folder, folder / "alarms.jsonl"
        self._budget, self._lock = snapshot_megabytes * 1e6, threading.Lock()
        self._trim_at = MOST_EVENTS
        self.events = read_events(self.file)
        self.failure: OSError | None = None
        self._is_current = False  # whether the file holds exactly `events`
        self.flush()
        if self.failure and self.failure.errno not in DISK_ERRORS:
            raise self.failure

    @property
    def last_number(self) -> int:
        """The number of the newest event, or 0."""
        return self.events[-1].number if self.events else 0

    def still_open(self) -> list[Event]:
        """The alarms and alerts that no event has ended, oldest first."""
        events = self.events[:]
        ended = {event.ends for event in events}
        return [event for event in events if event.kind in ENDED_BY and event.id not in ended]

    def after(self, number: int) -> list[Event]:
        """The events with a higher number, oldest first."""
        with self._lock:
            return self.events[bisect_right(self.events, number, key=attrgetter("number")) :]

    def append(self, event: Event, picture: np.ndarray | None = None) -> Event:
        """Add an event with its RGB snapshot, and return it with its number."""
        with self._lock:
            event = replace(event, number=self.last_number + 1)
            if picture is not None:
                event = replace(event, snapshot=self._save(picture, event.number))
            self.events.append(event)
            self._write(event)
        return event

    def flush(self) -> None:
        """Write the file again if it lacks events, as it does after a full disk."""
        with self._lock:
            if not self._is_current:
                self._write()

    def trim(self, delivered: int, is_needed: Callable[[str], bool] = lambda _: False) -> None:
        """If the log is full, forget its older half, except what is open or not yet delivered.

        `delivered` is the number up to which every destination has received every event.
        An event whose id `is_needed` stays too. An alarm that stays keeps its end and its verdicts.
        """
        with self._lock:
            if len(self.events) <= self._trim_at:
                return
            kept = {event.id for event in self.events[-MOST_EVENTS // 2 :] + self.still_open()}
            kept |= {event.id for event in self.events if event.number > delivered}
            kept |= {event.id for event in self.events if is_needed(event.id)}
            alarms = {event.id for event in self.events if event.kind == "alarm"} & kept
            kept |= {event.id for event in self.events if (event.ends or event.alarm) in alarms}
            for event in self.events:
                if event.id not in kept and (file := self.snapshot(event)):
                    with suppress(OSError):
                        file.unlink()
            self.events = [event for event in self.events if event.id in kept]
            self._is_current = False
            self._trim_at = len(self.events) + MOST_EVENTS // 2

    def snapshot(self, event: Event) -> Path | None:
        """The file of an event's snapshot, unless it was deleted to make room for newer ones."""
        file = self.folder / _snapshot_name(event.number)
        return file if event.snapshot and file.is_file() else None

    def _save(self, picture: np.ndarray, number: int) -> str | None:
        name = _snapshot_name(number)
        try:
            write_image(self.folder / name, picture)
            room = self._budget - (self.folder / name).stat().st_size
            for file in filter(None, map(self.snapshot, reversed(self.events))):
                room -= file.stat().st_size
                if room < 0:
                    file.unlink()
        except OSError as error:
            logger.error("A snapshot cannot be written: %s", error)
        return name if (self.folder / name).is_file() else None

    def _write(self, event: Event | None = None) -> None:
        """Append the newest `event` if the file holds all others, or else write them all."""
        try:
            if event and self._is_current:
                with self.file.open("a", encoding="utf-8") as stream:
                    stream.write(_line(event))
                    stream.flush()
                    os.fsync(stream.fileno())
            else:
                write_text(self.file, "".join(map(_line, self.events)))
            self._is_current, self.failure = True, None
        except OSError as error:
            self._is_current, self.failure = False, error


def _snapshot_name(number: int) -> str:
    return f"snapshots/alarm_{number:06d}.jpg"


def _line(event: Event) -> str:
    return json.dumps(event.to_json()) + "\n"


def read_events(file: Path) -> list[Event]:
    """The events in a log file of any format so far. A missing file has none."""
    if not file.exists():
        return []
    # A kill may leave the start of one more line, and a power cut may leave zeros.
    *lines, torn = file.read_bytes().rstrip(b"\0").split(b"\n")
    if not b'{"version"'.startswith(torn[:10]):
        lines.append(torn)
    events = []
    for number, line in enumerate(lines, 1):
        try:
            fields = json.loads(line)
            if (version := fields["version"]) not in range(1, FORMAT_VERSION + 1):
                raise MmfireError(f"{file} has format {version}; upgrade mmfire to read it")
            events.append(Event(**fields))
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            problem = f"{file}, line {number}: not an event; correct the line or move the file away"
            raise MmfireError(problem) from error
    return events
