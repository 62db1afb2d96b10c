"""The alerts that say when a camera is not being checked, and why.

They keep the guarantee of a watch: within `Timing.blind_limit`, a camera either had a frame checked
or has an open alert that names the cause. This module reads no clock; times are in seconds.
"""

from collections.abc import Iterable
from typing import NamedTuple

from mmfire.monitor.log import Cause, Event
from mmfire.monitor.settings import Timing

_OVERLOAD_ENDS_AFTER = 60  # seconds without a late frame, so that the alert does not come and go


class Trouble(NamedTuple):
    """Why a camera's frames are not checked: a category, and the same in words."""

    cause: Cause
    reason: str


class CameraHealth:
    """The `blind` alerts of one camera. `still_open` are those of an earlier watch.

    A camera has at most one alert for having no checked frame, one for overload, and one for each
    view that it has turned away from. Each method returns the events that it causes.
    """

    def __init__(
        self, camera: str, timing: Timing, time: float, still_open: Iterable[Event] = ()
    ) -> None:
        self.camera, self.timing = camera, timing
        self.blind: Event | None = None
        self.overloaded: Event | None = None
        self.missing_views: dict[str | None, Event] = {}
        self.last_failure: Trouble | None = None  # since the last checked frame
        self._checked_at = self._failed_at = self._late_at = self._cause_since = time
        self._cause: Cause | None = None
        for event in still_open:
            if event.cause == "overloaded":
                self.overloaded = event
            elif event.cause == "view_changed":
                self.missing_views[event.view] = event
            else:
                self.blind = event

    @property
    def alerts(self) -> list[Event]:
        """The open alerts, the most serious first."""
        return [*filter(None, (self.blind, self.overloaded)), *self.missing_views.values()]

    def frame_checked(self, time: float) -> list[Event]:
        """Record that the model has checked a usable frame."""
        self._checked_at, self.last_failure, events = time, None, []
        if self.blind:
            events.append(self.blind.ending("sees again"))
            self.blind = None
        if self.overloaded and time - self._late_at >= _OVERLOAD_ENDS_AFTER:
            events.append(self.overloaded.ending("its pictures are checked in time again"))
            self.overloaded = None
        return events

    def frame_failed(self, time: float, trouble: Trouble) -> None:
        """Record that a frame arrived, but could not be checked."""
        self._failed_at, self.last_failure = time, trouble

    def frame_waiting(self, time: float, seconds: float) -> list[Event]:
        """Record that a frame has been waiting for the model for so many `seconds`."""
        if seconds <= self.timing.wait_limit:
            return []
        self._late_at = time
        if self.overloaded:
            return []
        message = (
            f"overloaded: its pictures wait over {self.timing.wait_limit:.0f} s to be checked, "
            "so a fire could be missed; watch fewer cameras on this computer"
        )
        self.overloaded = Event("blind", self.camera, message, cause="overloaded")
        return [self.overloaded]

    def tick(self, time: float, trouble: Trouble | None = None) -> list[Event]:
        """Call this often, also while no frames come. `trouble` outranks `last_failure`."""
        limit = self.timing.blind_limit
        if time - self._failed_at > limit:
            self.last_failure = None  # no frame has come since, which is now the cause
        nothing = Trouble("source", f"no picture has arrived for {limit:.0f} s")
        trouble = trouble or self.last_failure or nothing
        if trouble.cause != self._cause:
            self._cause, self._cause_since = trouble.cause, time
        if time - self._checked_at <= limit or (self.overloaded and time <= self._late_at):
            return []
        # A new cause replaces the alert, once it has lasted. Two causes may take turns for hours.
        if self.blind and self.blind.cause != "stopped" and time - self._cause_since <= limit:
            return []
        return self.report(trouble)

    def report(self, trouble: Trouble) -> list[Event]:
        """Raise an alert at once, unless the open one has the same cause."""
        if self.blind and self.blind.cause == trouble.cause:
            return []
        message, replaced = f"cannot see: {trouble.reason}", self.blind.id if self.blind else None
        self.blind = Event("blind", self.camera, message, replaced, cause=trouble.cause)
        return [self.blind]

    def view_missing(self, view: str | None, has_alarm: bool) -> list[Event]:
        """Record that the camera no longer shows a view that it is expected to show."""
        if view in self.missing_views:
            return []
        lost = "this view" if view else "its first view"
        message = f"the view has changed: the camera no longer shows {lost}"
        if has_alarm:
            message += ", where an alarm is still open"
        alert = Event("blind", self.camera, message, view=view, cause="view_changed")
        self.missing_views[view] = alert
        return [alert]

    def end_view_alert(self, view: str | None, why: str) -> list[Event]:
        """End the alert about a missing view, if there is one."""
        alert = self.missing_views.pop(view, None)
        return [alert.ending(why)] if alert else []
