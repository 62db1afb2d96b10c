"""The position of a fire, from the bearings of the cameras that see it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from mmfire.maps.geometry import Bearing, Place, cross_bearings
from mmfire.monitor.feedback import AlarmRecord
from mmfire.monitor.log import Event

FURTHEST_FIRE_M = 60_000
_AZIMUTH_ERROR = 2  # degrees: assumed for the `azimuth` setting and the lens, at 95%
_SIGMAS = 1.96  # standard deviations in such an error
_RECENT = 3600  # seconds; an older alarm that nobody confirmed may well be another thing


class Fix(NamedTuple):
    """A position, and the alarms whose bearings give it."""

    place: Place
    alarms: list[Event]


def bearing_error(left: float, right: float) -> float:
    """The 95% error in degrees of a bearing to a box whose edges have these bearings.

    The fire may be under any part of its smoke, so a wide box gives an uncertain bearing.
    """
    return round(math.hypot(_AZIMUTH_ERROR, (right - left) % 360 / 2), 1)


def with_position(alarm: Event, others: Iterable[AlarmRecord]) -> Event:
    """A new alarm, with a position if its bearing crosses those of other open alarms."""
    candidates = [
        record.event
        for record in others
        if record.is_active and (record.verdict or record.event.age < _RECENT)
    ]
    if not (fix := locate(alarm, candidates)):
        return alarm
    (lat, lon, error), crossed = fix.place, fix.alarms[1:]
    cameras = " and ".join(other.camera for other in crossed)
    message = (
        f"{alarm.message}; if it is the fire that is seen from {cameras}, "
        f"it is within {math.ceil(error / 10) * 10} m of {lat:.5f}, {lon:.5f}"
    )
    ids = [other.id for other in crossed]
    return replace(alarm, message=message, position=[lat, lon], position_error_m=error, crosses=ids)


def locate(alarm: Event, others: Sequence[Event]) -> Fix | None:
    """The place on an alarm's bearing that most other cameras agree on. `alarm` is listed first.

    With two fires, bearings also cross where nothing burns. So there is no answer if two places
    that lie apart have the same support.
    """
    pairs = [fix for other in others if (fix := _cross([alarm, other]))]
    fixes = []
    for fix in pairs:
        for pair in pairs:
            fix = _cross([*fix.alarms, pair.alarms[1]]) or fix
        fixes.append(fix)
    if not fixes:
        return None
    best = min(fixes, key=lambda fix: (-len(fix.alarms), fix.place.error_m))
    rivals = (fix.place for fix in fixes if len(fix.alarms) == len(best.alarms))
    return (
        None if any(best.place.metres_to(rival) > best.place.error_m for rival in rivals) else best
    )


def _bearing(alarm: Event) -> Bearing | None:
    if not (alarm.camera_position and alarm.bearing is not None and alarm.bearing_error):
        return None
    lat, lon = alarm.camera_position
    return Bearing(lat, lon, alarm.bearing, alarm.bearing_error / _SIGMAS)


def _cross(alarms: list[Event]) -> Fix | None:
    bearings = list(filter(None, map(_bearing, alarms)))
    # Cameras on one mast share its errors, so a second one adds nothing.
    if len({bearing[:2] for bearing in bearings}) < len(alarms):
        return None
    place = cross_bearings(bearings)
    if not place or any(place.metres_to(Place(*b[:2], 0)) > FURTHEST_FIRE_M for b in bearings):
        return None
    return Fix(place, alarms)
