"""The rules by which the detections in one view start and end alarms.

`FireAlarms._is_confirmed` decides when an alarm starts, and `FireAlarms._has_ended` when it ends.
This module reads no clock, so that live cameras and recordings behave alike.
"""

from collections.abc import Iterable

import numpy as np

from mmfire.boxes import intersections
from mmfire.inference.result import Detection, Detections
from mmfire.inference.tracking import Track, Tracker, as_fractions
from mmfire.media.frames import Size
from mmfire.model_file.card import is_flame, is_smoke
from mmfire.monitor.feedback import Dismissals
from mmfire.monitor.log import Event
from mmfire.monitor.settings import Timing

_MISSES_TO_END = 5  # frames, for cameras so slow that one frame outlasts `clear_after`
_MISSES_FOR_EACH_HIT = 2  # flames flicker and thin smoke comes and goes, but a rare box is noise
_STALE_AFTER = 3600  # seconds unobserved, after which a fire in the same place may be a new one
_LOST_AFTER = 10  # the same for a moving camera, in seconds without a detection
_ZONE_GRID = 500  # cells along each side of the frame


class FireAlarms:
    """The tracks and open alarms of one view. `still_open` are its events from an earlier watch.

    Flames that appear in the smoke of an open alarm raise a second alarm. Smoke that appears at the
    flames of an open alarm does not. In both cases they are one fire, whose alarms end together.
    """

    def __init__(self, camera: str, timing: Timing, still_open: Iterable[Event] = ()) -> None:
        self.camera, self.timing, self.rules = camera, timing, timing.rules
        self.tracker = Tracker(self.rules.moving)
        self.watched = 0.0  # seconds for which this view was checked; tracks use it as their time
        self._observed_at: float | None = None
        self._same_fire: dict[Track, set[Track]] = {}  # for each track that is part of an alarm
        self._zones: list[list[float]] | None = None
        self._dismissals = Dismissals()
        self._detached_by_verdict: set[Track] = set()
        self.set_zones(self.rules.ignore)
        for event in still_open:
            track = Track(np.array(event.place), 0, 0, (event.label or "").casefold())
            track.alarm, track.detached = event.id, self.rules.moving or event.age > _STALE_AFTER
            self.tracker.tracks.append(track)
            self._join(track, [] if track.detached else self._counterparts(track))

    @property
    def is_open(self) -> bool:
        """Whether this view has an open alarm."""
        return bool(self._same_fire)

    @property
    def is_visible(self) -> bool:
        """Whether the last frame showed the fire of an open alarm."""
        return any(not (track.detached or track.misses_in_a_row) for track in self._same_fire)

    def last_place(self, alarm: str) -> np.ndarray | None:
        """The (4,) place where an open alarm's fire was seen lately, in fractions of the frame."""
        return next((track.recent for track in self._same_fire if track.alarm == alarm), None)

    def set_zones(self, zones: list[list[float]]) -> None:
        """Replace the ignore zones: x1, y1, x2, y2 in fractions of the frame."""
        if zones != self._zones:
            self._zones, self._ignored = zones, np.zeros((_ZONE_GRID, _ZONE_GRID), bool)
            for zone in zones:
                self._ignored[_cells(np.array(zone))] = True

    def set_dismissals(self, dismissals: Dismissals) -> None:
        """Apply the operator's verdicts.

        A dismissed alarm takes no more boxes, so a plume that outgrows its quiet spot raises a new
        one. It ends only after the usual time, so that an undo until then loses nothing.
        """
        self._dismissals = dismissals
        dismissed = {track for track in self._same_fire if track.alarm in dismissals.alarms}
        for track in self._detached_by_verdict - dismissed:
            track.detached, track.last_seen, track.misses_in_a_row = False, self.watched, 0
        self._detached_by_verdict = {
            track for track in dismissed if track in self._detached_by_verdict or not track.detached
        }
        for track in dismissed:
            track.detached = True

    def update(
        self,
        found: Detections,
        size: Size,
        time: float,
        elapsed: float,
        reliable: bool = True,
        views: int = 1,
    ) -> list[Event]:
        """The events that one frame causes.

        `time` is the frame's, and `elapsed` the seconds of watching that it stands for. A frame
        that is not `reliable`, such as a black one, may start an alarm but never helps to end one.
        If the frames come from several `views` that cannot be told apart, as in a black night, a
        fire is in only some of them.
        """
        self.watched += elapsed
        self._detach_stale(time)
        found = self._outside_zones(found, size)
        tracks = self.tracker.update(as_fractions(found.boxes, size), found.names, self.watched)
        events = []
        # Flames go first, so that flames and smoke which are confirmed together raise one alarm.
        seen = sorted(zip(tracks, found, strict=True), key=lambda pair: is_smoke(pair[0].label))
        for track, detection in seen:
            if self._is_confirmed(track, elapsed) and self.tracker.confirm(track, self.watched):
                events += self._start(track, detection)
        if reliable or any(track.alarm for track in tracks):
            self._observed_at = time
        if not reliable:
            for track in self._same_fire:
                track.last_seen, track.misses_in_a_row = self.watched, 0
        return events + self._end_finished(views)

    def detach(self) -> None:
        """Keep the open alarms, but let any fire that is seen from now on raise a new one."""
        self._detached_by_verdict = set()
        for track in self._same_fire:
            track.detached = True

    def end_all(self, why: str) -> list[Event]:
        """End every open alarm, with `why` as the message."""
        return self._end(self.tracker.tracks, why)

    def _is_confirmed(self, track: Track, elapsed: float) -> bool:
        """Whether a track has lasted long enough to start an alarm."""
        if track.alarm or track not in self.tracker.tracks or self._is_beside_new_alarm(track):
            return False
        seconds, needed = track.last_seen - track.first_seen, self.timing.confirm_after_at(elapsed)
        return track.hits >= self.timing.confirm_frames and seconds >= needed

    def _has_ended(self, track: Track) -> bool:
        """Whether an alarm's fire has not been seen for long enough to end the alarm."""
        seconds = self.watched - track.last_seen
        return (
            track.misses_in_a_row >= _MISSES_TO_END
            and seconds >= self.rules.clear_after
            and seconds > self.timing.blind_limit  # by then a frozen picture is known to be one
        )

    def _is_beside_new_alarm(self, track: Track) -> bool:
        """One plume often begins as several boxes, so a box beside a new alarm waits a little."""
        return any(
            not other.detached
            and self.watched - other.raised_at < self.rules.confirm_after
            and (other.label == track.label or _are_smoke_and_flames(track, other))
            and track.is_near(other)
            for other in self._same_fire
        )

    def _outside_zones(self, found: Detections, size: Size) -> Detections:
        """The boxes that lie less than half in ignore zones, and in no quiet spot, best first."""
        kept = [
            self._ignored[_cells(place)].mean() < 0.5 and not self._is_quiet(place, label)
            for place, label in zip(as_fractions(found.boxes, size), found.names, strict=True)
        ]
        found = found.select(np.array(kept, bool))
        return found.select(np.argsort(-found.scores))

    def _is_quiet(self, place: np.ndarray, label: str) -> bool:
        """A verdict on one alarm must not hide the fire of another one that is open."""
        if not any(spot.covers(place, label) for spot in self._dismissals.quiet_spots):
            return False
        return not any(
            track.label == label.casefold() and intersections(place[None], track.place[None]).any()
            for track in self._same_fire
            if not track.detached
        )

    def _detach_stale(self, time: float) -> None:
        limit = max(_STALE_AFTER, 10 * self.timing.interval)
        if self._observed_at is None:
            self._observed_at = time
        elif time - self._observed_at > limit:
            self.detach()
        if self.rules.moving:
            for track in self._same_fire:
                lost = track.misses_in_a_row and self.watched - track.last_seen >= _LOST_AFTER
                track.detached |= bool(lost)

    def _counterparts(self, track: Track) -> list[Track]:
        """For flames, the smoke alarms that they touch; for smoke, the flame alarms."""
        return [
            other
            for other in self._same_fire
            if (_are_smoke_and_flames(track, other) or _are_smoke_and_flames(other, track))
            and not other.detached
            and other.touches(track)
        ]

    def _join(self, track: Track, others: list[Track]) -> None:
        fire = {track}.union(*(self._same_fire[other] for other in others))
        self._same_fire |= dict.fromkeys(fire, fire)

    def _start(self, track: Track, detection: Detection) -> list[Event]:
        others = self._counterparts(track)
        self._join(track, others)
        if is_smoke(track.label) and others and others[0].alarm:
            track.start_alarm(others[0].alarm, self.watched)
            return []
        where = " in the smoke of an open alarm" if others else ""
        event = Event(
            "alarm",
            self.camera,
            f"{detection.label} seen{where}, with a score of {detection.score:.2f}",
            label=detection.label,
            score=round(detection.score, 4),
            box=[round(value, 1) for value in detection.box],
            place=track.place.round(4).tolist(),
        )
        track.start_alarm(event.id, self.watched)
        # The old alarm ends first, or the last message about a burning place would be an end.
        replaced = [
            member
            for other, fire in self._same_fire.items()
            if other.detached and not self.rules.moving and other.touches(track)
            for member in fire
        ]
        return [*self._end(replaced, "a new alarm in the same place replaces this one"), event]

    def _end_finished(self, views: int) -> list[Event]:
        """Drop the tracks that were noise, and end each fire whose tracks have all ended."""
        noise = [
            track
            for track in self.tracker.tracks
            if not track.alarm and track.misses > _MISSES_FOR_EACH_HIT * views * track.hits
        ]
        ended = [
            track for track, fire in self._same_fire.items() if all(map(self._has_ended, fire))
        ]
        why = f"no longer seen, for {self.rules.clear_after:g} s or more"
        if self.rules.moving:
            why += "; the camera moves, so the fire may still be burning"
        return self._end(noise + ended, why)

    def _end(self, tracks: list[Track], why: str) -> list[Event]:
        self.tracker.tracks = [track for track in self.tracker.tracks if track not in tracks]
        for track in tracks:
            self._same_fire.pop(track, None)
        alarms = dict.fromkeys(track.alarm for track in tracks if track.alarm)
        messages = dict.fromkeys(self._dismissals.alarms, "dismissed by the operator")
        return [Event("alarm_ended", self.camera, messages.get(id_, why), id_) for id_ in alarms]


def _are_smoke_and_flames(first: Track, second: Track) -> bool:
    return is_smoke(first.label) and is_flame(second.label)


def _cells(place: np.ndarray) -> tuple[slice, slice]:
    left, top, right, bottom = (place * _ZONE_GRID).astype(int).clip(0, _ZONE_GRID - 1)
    return slice(top, bottom + 1), slice(left, right + 1)
