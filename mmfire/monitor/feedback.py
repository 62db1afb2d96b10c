"""What an operator tells a watch: verdicts on alarms, and zones to ignore.

Verdicts are events in the alarm log, which is their only store. The newest one on an alarm counts,
and one that dismisses it keeps its spot quiet for a time. Drawn zones are kept in the log folder,
as zones.json.
"""

import threading
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Literal, NamedTuple
from uuid import uuid4

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from mmfire.boxes import areas, intersections
from mmfire.errors import MmfireError
from mmfire.files import write_text
from mmfire.monitor.log import AlarmLog, Event, Verdict, timestamp
from mmfire.monitor.settings import Zone

_MARGIN, _LEAST_MARGIN = 0.25, 0.01  # of a quiet spot's sides, and of the frame's
_WORDS: dict[Verdict, str] = {
    "fire": "is CONFIRMED as a fire",
    "false_alarm": "was judged a false alarm",
    "known_source": "was judged a known source",
    "undone": "is no longer judged: its verdict was undone",
}

MOST_ZONES_IN_A_VIEW = 50


@dataclass
class AlarmRecord:
    """An alarm with what the log says of it later. `judged` is None if its verdict was undone."""

    event: Event
    end: Event | None = None
    judged: Event | None = None

    @property
    def verdict(self) -> Verdict | None:
        """The verdict that counts, if there is one."""
        return self.judged.verdict if self.judged else None

    @property
    def is_dismissed(self) -> bool:
        """Whether it was judged a false alarm or a known source."""
        return self.verdict not in (None, "fire")

    @property
    def is_active(self) -> bool:
        """Whether it is open and not dismissed."""
        return not (self.end or self.is_dismissed)

    @property
    def is_quiet(self) -> bool:
        """Whether its spot is quiet now."""
        return self.judged is not None and _is_ahead(self.judged.quiet_until)


class QuietSpot(NamedTuple):
    """Where a dismissed alarm's class raises no new alarm, until a time."""

    alarm: str
    label: str
    place: list[float]  # left, top, right, bottom, in fractions of the frame
    until: str  # ISO 8601

    def covers(self, place: np.ndarray, label: str) -> bool:
        """Whether a (4,) box has its class, and lies at least half inside it."""
        inside = intersections(place[None], np.array([self.place]))[0, 0]
        return label.casefold() == self.label.casefold() and 2 * inside >= areas(place[None])[0]


class Dismissals(NamedTuple):
    """What the verdicts mean for one view."""

    alarms: frozenset[str] = frozenset()  # the ids of dismissed alarms; all that are still open
    quiet_spots: tuple[QuietSpot, ...] = ()


class AlarmHistory:
    """The alarms of a log, kept up to date as it grows. Threads may share it."""

    def __init__(self, log: AlarmLog) -> None:
        self.log = log
        self._read = self._read_log()

    @property
    def records(self) -> dict[str, AlarmRecord]:
        """Every alarm by its id, oldest first. It is a new dictionary once the log has changed."""
        return self._current().records

    def dismissals(self, camera: str, view: str | None) -> Dismissals:
        """The dismissed alarms of a view, and its spots that are quiet now."""
        verdicts = self._current().dismissing.get((camera, view), ())
        spots = (spot for spot in map(_quiet_spot, verdicts) if _is_ahead(spot.until))
        return Dismissals(frozenset(event.alarm or "" for event in verdicts), tuple(spots))

    def _current(self) -> "_ReadLog":
        read = self._read
        if read.extent != (len(self.log.events), self.log.last_number):
            read = self._read = self._read_log()
        return read

    def _read_log(self) -> "_ReadLog":
        events = self.log.after(0)
        records, dismissing = alarm_records(events), defaultdict(list)
        for record in records.values():
            verdict = record.judged
            if verdict and verdict.quiet_until and (not record.end or record.is_quiet):
                dismissing[verdict.camera, verdict.view].append(verdict)
        return _ReadLog((len(events), events[-1].number if events else 0), records, dismissing)


class _ReadLog(NamedTuple):
    extent: tuple[int, int]  # the count of events and the last one's number
    records: dict[str, AlarmRecord]
    dismissing: dict[tuple[str, str | None], list[Event]]  # verdicts that matter, by view


def alarm_records(events: Iterable[Event]) -> dict[str, AlarmRecord]:
    """The alarms among a log's events, by their ids, oldest first."""
    records: dict[str, AlarmRecord] = {}
    for event in events:
        if event.kind == "alarm":
            records[event.id] = AlarmRecord(event)
        elif event.ends in records:
            records[event.ends].end = event
        elif event.alarm in records:
            records[event.alarm].judged = None if event.verdict == "undone" else event
    return records


def verdict_event(
    record: AlarmRecord, verdict: Verdict, quiet_seconds: float, seen_at: np.ndarray | None = None
) -> Event:
    """The event for a verdict on an alarm.

    Its spot stays quiet for `quiet_seconds`. They count from the alarm's end if it has ended, so
    that judging last week's alarms silences nothing today. The spot surrounds the alarm's place
    and `seen_at`, the (4,) place where it was seen last.
    """
    alarm, now = record.event, datetime.now(timezone.utc)
    raised = datetime.fromisoformat(alarm.time).astimezone(timezone.utc)
    message = f"the {alarm.label} alarm of {raised:%Y-%m-%d %H:%M:%S} UTC {_WORDS[verdict]}"
    start = datetime.fromisoformat(record.end.time) if record.end else now
    until = start + timedelta(seconds=quiet_seconds)
    place = None
    if until > now and alarm.place:
        place = _with_margin(np.array([alarm.place, alarm.place if seen_at is None else seen_at]))
        message += f"; its spot stays quiet until {until:%Y-%m-%d %H:%M} UTC"
    return Event(
        "verdict",
        alarm.camera,
        message,
        view=alarm.view,
        label=alarm.label,
        alarm=alarm.id,
        verdict=verdict,
        quiet_place=place,
        quiet_until=timestamp(until) if place else None,
    )


def _with_margin(places: np.ndarray) -> list[float]:
    """The box round (N, 4) places, with room for boxes that jitter or drift a little."""
    low, high = places[:, :2].min(axis=0), places[:, 2:].max(axis=0)
    margin = np.maximum(_MARGIN * (high - low), _LEAST_MARGIN)
    return np.hstack([low - margin, high + margin]).clip(0, 1).round(4).tolist()


def _quiet_spot(verdict: Event) -> QuietSpot:
    place, until = verdict.quiet_place or [], verdict.quiet_until or ""
    return QuietSpot(verdict.alarm or "", verdict.label or "", place, until)


def _is_ahead(time: str | None) -> bool:
    return time is not None and datetime.fromisoformat(time) > datetime.now(timezone.utc)


class DrawnZone(BaseModel):
    """`place` is left, top, right and bottom, in fractions of the frame."""

    camera: str
    view: str | None = None
    place: Zone
    id: str = Field(default_factory=lambda: uuid4().hex)
    time: str = Field(default_factory=timestamp)


class _ZoneFile(BaseModel):
    version: Literal[1] = 1
    zones: list[DrawnZone]


class DrawnZones:
    """Threads may share it. A change applies only once it is on the disk."""

    def __init__(self, log_folder: Path) -> None:
        self.file = log_folder / "zones.json"
        self.all: list[DrawnZone] = []
        self._lock = threading.Lock()
        try:
            if self.file.exists():
                self.all = _ZoneFile.model_validate_json(self.file.read_bytes()).zones
        except ValidationError as error:
            raise MmfireError(
                f"{self.file} is damaged, or from a newer mmfire; repair it or move it away"
            ) from error

    def of(self, camera: str, view: str | None) -> list[DrawnZone]:
        """The zones of one view."""
        return [zone for zone in self.all if (zone.camera, zone.view) == (camera, view)]

    def places(self, camera: str, view: str | None) -> list[list[float]]:
        """Only the places of those zones."""
        return [zone.place for zone in self.of(camera, view)]

    def add(self, zone: DrawnZone) -> None:
        """Store a new zone."""
        with self._lock:
            if len(self.of(zone.camera, zone.view)) >= MOST_ZONES_IN_A_VIEW:
                raise MmfireError(f"A view can have at most {MOST_ZONES_IN_A_VIEW} drawn zones.")
            self._save([*self.all, zone])

    def remove(self, zone_id: str) -> None:
        """Remove a zone, if it is still there."""
        with self._lock:
            self._save([zone for zone in self.all if zone.id != zone_id])

    def _save(self, zones: list[DrawnZone]) -> None:
        write_text(self.file, _ZoneFile(zones=zones).model_dump_json(indent=1) + "\n")
        self.all = zones
