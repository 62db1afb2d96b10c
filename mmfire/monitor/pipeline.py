"""The camera pipeline: a frame, its view, the model's result, and the events that follow."""

import math
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmfire.inference.detector import Detector
from mmfire.inference.result import FrameResult
from mmfire.inference.status import BLANK
from mmfire.inference.stream import Stream, refuse_if_too_short, unread_result
from mmfire.media.files import is_video
from mmfire.media.frames import SLOW_GAP, Frame, SkippedFrame, UnreadFrame
from mmfire.media.live import FROZEN
from mmfire.media.motion import camera_motion, thumbnail
from mmfire.monitor.alarms import FireAlarms
from mmfire.monitor.feedback import Dismissals
from mmfire.monitor.health import CameraHealth, Trouble
from mmfire.monitor.log import Event
from mmfire.monitor.settings import BURST_GAP, Rules, Timing
from mmfire.monitor.triangulation import bearing_error
from mmfire.monitor.views import CameraViews, Recognition, Signature, View, bearing, signature

# In seconds:
_RECOGNISE_EVERY = 0.09  # a camera cannot turn to another view faster
_COMPARE_SCENES_EVERY = 0.5
_SAVE_VIEWS_EVERY = 600
_BURST_STEP = 2 * SLOW_GAP

_VIEW_FORGOTTEN = "the camera no longer shows this view; a fire there may still be burning"

Emit = Callable[[Event, Frame | None], None]


class ProcessedFrame(NamedTuple):
    """A frame that went through the model, usable or not, and the events that it causes."""

    camera: str
    view: str | None
    frame: Frame
    result: FrameResult
    events: list[Event]


class _ModelStream:
    """The model's history of one view.

    Single pictures that arrive together have almost the same time. A model would take them for
    video, of which it checks only a few frames. So they get times that are further apart.
    """

    def __init__(self, stream: Stream) -> None:
        self._stream, self._last_time, self._offset = stream, -math.inf, 0.0

    def judge(self, frame: Frame, is_slow: bool) -> FrameResult:
        if is_slow and 0 <= frame.seconds - self._last_time < BURST_GAP:
            self._offset += _BURST_STEP
        self._last_time = frame.seconds
        if not self._offset:
            return self._stream.judge(frame)
        result = self._stream.judge(replace(frame, time=frame.seconds + self._offset))
        return replace(result, time=frame.time)


@dataclass
class _ViewState:
    alarms: FireAlarms
    stream: _ModelStream | None = None
    shown_at: float | None = None


class CameraPipeline:
    """Turns the frames of one camera into events, and passes each to `emit` with its frame.

    One thread at a time gives it frames, while others may call the other methods. `still_open` are
    the camera's events from an earlier watch, and `views_file` keeps its views for the next one.
    Without a `clock`, the frames' own times are used, starting at 0.
    """

    def __init__(
        self,
        name: str,
        rules: Rules,
        detector: Detector,
        emit: Emit,
        still_open: Sequence[Event] = (),
        views_file: Path | None = None,
        clock: Callable[[], float] | None = None,
    ) -> None:
        self.name, self.rules, self.detector, self.emit = name, rules, detector, emit
        self.timing = Timing(rules, detector.card.confirm_frames, rules.every)
        self.views = CameraViews(rules, views_file)
        self.on_frame: Callable[[ProcessedFrame], None] = lambda _: None  # called after `emit`
        # What an operator has said of a view, by the view's name:
        self.drawn_zones: Callable[[str | None], list[list[float]]] = lambda _: []
        self.dismissals: Callable[[str | None], Dismissals] = lambda _: Dismissals()
        self.is_finished = False  # whether its recording has ended
        self.watched = 0.0  # seconds
        self._clock, self._lock, self._is_stopped = clock, threading.RLock(), False
        self._used_at: float | None = None  # the time of the last frame that the alarms were given
        self._recognised_at = self._saved_at = -math.inf
        self._recognised: tuple[Recognition, Signature]
        self._saved_views: list[View] = []
        self._scene_changes = _SceneChanges()
        self._guess_stream: _ModelStream | None = None

        alerts = [event for event in still_open if event.kind == "blind"]
        alarms = [event for event in still_open if event.kind == "alarm"]
        self.health = CameraHealth(name, self.timing, clock() if clock else 0, alerts)
        self._states: dict[str | None, _ViewState] = {}
        for view in dict.fromkeys(event.view for event in alarms):
            self._add_state(view, [event for event in alarms if event.view == view])

    def last_place(self, alarm: Event) -> np.ndarray | None:
        """The (4,) place where an open alarm's fire was seen lately, in fractions of the frame."""
        with self._lock:
            state = self._states.get(alarm.view)
            return state.alarms.last_place(alarm.id) if state else None

    def process(self, frame: Frame, frozen: bool = False) -> FrameResult:
        """Check the camera's next frame. The result is "ok" only if the camera could see."""
        found, picture = self._recognise(frame)
        result = self._run_model(frame, found)
        # What is found in a blank or frozen picture still counts: a small flame leaves a black
        # night blank, and a very calm view may be taken for frozen.
        is_usable = result.status == "ok" or result.blank
        if result.blank or (frozen and is_usable):
            result = result.unsupported(BLANK if result.blank else FROZEN)
        with self._lock:
            if self._is_stopped:  # a late result must not say that the camera is back
                return result
            events = self._update_health(result, found, frame.seconds)
            if is_usable:
                events += self._update_view(frame, result, found, picture)
            self._emit_all(events, frame)
        self.on_frame(ProcessedFrame(self.name, found.view.name, frame, result, events))
        return result

    @property
    def min_interval(self) -> float:
        """The fewest seconds between two checks. A moving camera sees something new each time."""
        return 0 if self.rules.moving else self.detector.predictor.min_interval

    def play(self, frames: Iterable[Frame | UnreadFrame]) -> Iterator[FrameResult]:
        """Process a whole recording, and yield the result of each frame.

        A video is checked as often as its camera would be live. Its other frames are "skipped".
        """
        return refuse_if_too_short(
            self.process(frame) if isinstance(frame, Frame) else unread_result(frame, ())
            for frame in self._sampled(frames)
        )

    def tick(self, time: float, waited: float, trouble: Trouble | None) -> None:
        """Raise the alerts that are due. `waited` is for how long a frame has been waiting."""
        with self._lock:
            if not self._is_stopped:
                overload = self.health.frame_waiting(time, waited)
                self._emit_all(overload + self.health.tick(time, trouble))

    def model_failed(self, time: float, reason: str) -> None:
        """Record that `process` raised an error, which may have spoilt the model's history."""
        with self._lock:
            self.health.frame_failed(time, Trouble("model", reason))
            self._state(self.views.current.name).stream = self._guess_stream = None

    def stop(self) -> None:
        """Report that a live camera is no longer watched. Its alarms stay open."""
        with self._lock:
            self._is_stopped = True
            self._emit_all(self.health.report(Trouble("stopped", "the watch has stopped")))
            self.views.save()

    def finish(self) -> None:
        """End the alarms of a recording that has been played."""
        why = "the recording has ended; the fire may still be burning"
        with self._lock:
            self.is_finished = True
            for view, state in self._states.items():
                self._emit_all(replace(end, view=view) for end in state.alarms.end_all(why))

    def _sampled(
        self, frames: Iterable[Frame | UnreadFrame]
    ) -> Iterator[Frame | SkippedFrame | UnreadFrame]:
        gap = self.min_interval
        if not gap or self.detector.card.fixed_view:  # such a model chooses its frames itself
            yield from frames
            return
        last_period = None
        for frame in frames:
            if isinstance(frame, UnreadFrame) or frame.damaged or not is_video(Path(frame.source)):
                yield frame
            elif (period := frame.seconds // gap) == last_period:
                yield SkippedFrame(frame.source, frame.number, frame.time)
            else:
                last_period = period
                yield frame

    def _recognise(self, frame: Frame) -> tuple[Recognition, Signature | None]:
        if self.rules.moving:
            return Recognition(self.views.current), None
        time = frame.seconds
        if self.timing.interval or not 0 < time - self._recognised_at < _RECOGNISE_EVERY:
            picture = signature(frame)
            with self._lock:
                found = self.views.recognise(picture, time, self.timing.confirm_after)
            self._recognised = found, picture
            self._recognised_at = time
            return self._recognised
        return self._recognised[0]._replace(is_new=False), self._recognised[1]

    def _run_model(self, frame: Frame, found: Recognition) -> FrameResult:
        if found.is_guess:  # one black frame must not wipe the history of a view
            stream = self._guess_stream = self._guess_stream or _ModelStream(self.detector.stream())
        else:
            with self._lock:
                state = self._state(found.view.name)
            if found.is_new or not state.stream:
                state.stream = _ModelStream(self.detector.stream())
            stream = state.stream
        return stream.judge(frame, self.timing.is_slow)

    def _update_health(self, result: FrameResult, found: Recognition, time: float) -> list[Event]:
        time = self._clock() if self._clock else time
        if result.status == "ok":
            return self.health.frame_checked(time)
        if result.status != "warming_up":
            reason = (result.reason or result.status).removeprefix(f"{result.source}: ")
            trouble = Trouble("picture", reason)
        elif found.is_new and self.health.last_failure:
            trouble = Trouble("picture", "the view keeps changing, but the model needs a fixed one")
        else:
            trouble = Trouble("warming_up", "the model is still warming up")
        self.health.frame_failed(time, trouble)
        return [] if self._clock else self.health.tick(time)  # a live camera is ticked regularly

    def _update_view(
        self, frame: Frame, result: FrameResult, found: Recognition, picture: Signature | None
    ) -> list[Event]:
        view, time, state = found.view, frame.seconds, self._state(found.view.name)
        step = 0 if self._used_at is None else max(0, time - self._used_at)
        if step > self.timing.blind_limit:  # an outage is not time spent watching
            step = min(self.rules.confirm_after, self.timing.blind_limit)
        # The pictures of all presets may arrive together, and each stands for a whole interval.
        since_shown = 0 if state.shown_at is None else max(0, time - state.shown_at)
        elapsed = min(since_shown, max(step, self.timing.interval))
        self._used_at = state.shown_at = time
        self.watched += step

        is_seeing = result.status == "ok"
        is_surely_this_view = (
            not (found.is_guess or found.is_new) and picture and picture.has_detail
        )
        reliable = is_seeing and bool(is_surely_this_view or not self.views.known)
        if self.rules.moving and self._scene_changes.has_moved_on(frame, state.alarms):
            state.alarms.detach()
        state.alarms.set_zones(self.rules.zones(view.name) + self.drawn_zones(view.name))
        state.alarms.set_dismissals(self.dismissals(view.name))
        views = max(1, len(self.views.known)) if found.is_guess and self.timing.is_slow else 1
        events = state.alarms.update(result.detections, frame.size, time, elapsed, reliable, views)
        events = [self._located(event, view, frame) for event in events]
        if not picture:
            return events

        if events and found.is_new and self.timing.confirm_frames == 1 and self.timing.is_slow:
            self.views.learn_current()  # or the next new view would inherit this alarm
        if is_seeing and not (found.is_guess and picture.is_dark):
            self.views.advance(step)
            events += self.health.end_view_alert(view.name, "the camera shows this view again")
            events += self._check_other_views()
        if self.views.known != self._saved_views or time - self._saved_at > _SAVE_VIEWS_EVERY:
            self._saved_views, self._saved_at = self.views.known[:], time
            self.views.save()
        return events

    def _located(self, event: Event, view: View, frame: Frame) -> Event:
        """The event with its view and, for an alarm, the bearing of its box's bottom centre."""
        event = replace(event, view=view.name)
        if not (event.box and (geometry := self.views.geometry(view))):
            return event
        left, right = (x / frame.size[0] for x in event.box[::2])
        degrees = round(bearing((left + right) / 2, *geometry), 1) % 360
        error = bearing_error(bearing(left, *geometry), bearing(right, *geometry))
        message = f"{event.message}, at a bearing of {round(degrees) % 360} degrees"
        return replace(event, bearing=degrees, bearing_error=error, message=message)

    def _check_other_views(self) -> list[Event]:
        """Report the views that are overdue, and end the events of those that were forgotten."""
        events = []
        for view in self.views.known:
            has_alarm = view.name in self._states and self._states[view.name].alarms.is_open
            if (view.expected or has_alarm) and self.views.is_overdue(
                view, self.timing.blind_limit
            ):
                events += self.health.view_missing(view.name, has_alarm)
        names = {view.name for view in self.views.all}
        for name in {*self._states, *self.health.missing_views} - names:
            if state := self._states.pop(name, None):
                events += [replace(end, view=name) for end in state.alarms.end_all(_VIEW_FORGOTTEN)]
            events += self.health.end_view_alert(name, "this view is no longer expected")
        return events

    def _state(self, view: str | None) -> _ViewState:
        return self._states.get(view) or self._add_state(view, [])

    def _add_state(self, view: str | None, still_open: list[Event]) -> _ViewState:
        self._states[view] = _ViewState(FireAlarms(self.name, self.timing, still_open))
        return self._states[view]

    def _emit_all(self, events: Iterable[Event], frame: Frame | None = None) -> None:
        for event in events:
            self.emit(event, frame)


class _SceneChanges:
    """Notices when a moving camera has left the scene in which it last saw an alarm's fire."""

    def __init__(self) -> None:
        self._scene: np.ndarray | None = None
        self._was_followed, self._compared_at = False, -math.inf

    def has_moved_on(self, frame: Frame, alarms: FireAlarms) -> bool:
        if not alarms.is_open:
            self._scene, self._was_followed = None, False
            return False
        if abs(frame.seconds - self._compared_at) < _COMPARE_SCENES_EVERY:
            return False
        self._compared_at, scene = frame.seconds, thumbnail(frame)
        is_followed = self._scene is not None and camera_motion(self._scene, scene) is not None
        # Pictures that never match, as at night, say nothing about where the camera is.
        has_moved_on = self._was_followed and not is_followed
        if alarms.is_visible or not is_followed:
            self._scene = scene if alarms.is_visible else None
        self._was_followed = is_followed
        return has_moved_on
