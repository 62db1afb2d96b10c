"""A watch: several cameras in one process, with their log and their deliveries."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from mmfire.digests import digest
from mmfire.errors import MmfireError
from mmfire.inference.detector import Detector
from mmfire.inference.drawing import draw
from mmfire.inference.result import Detections
from mmfire.media.frames import Frame, UnreadFrame
from mmfire.media.images import shrunk_size
from mmfire.media.live import Feed, Source
from mmfire.media.recordings import read_recording
from mmfire.monitor.delivery import DeliveryError, DeliveryQueue, destinations, request
from mmfire.monitor.feedback import AlarmHistory, DrawnZones, verdict_event
from mmfire.monitor.log import DISK_ERRORS, AlarmLog, Event, Verdict
from mmfire.monitor.pipeline import CameraPipeline, ProcessedFrame
from mmfire.monitor.recordings import RecordingStore
from mmfire.monitor.scheduler import CameraStatus, LiveCamera, Scheduler, worker_count
from mmfire.monitor.settings import Camera, WatchSettings
from mmfire.monitor.triangulation import with_position

logger = logging.getLogger(__name__)

SNAPSHOT_SIDE = 1280  # pixels

_TICK, _LAST_DELIVERIES, _BETWEEN_BEATS, _BETWEEN_LOG_RETRIES = 0.1, 10, 60, 10  # seconds
_LAST_CHECK = 20  # seconds
_THE_WATCH = "mmfire"  # in place of a camera's name, for events about the whole watch


class Watch:
    """`detectors` has one for each camera. Set `stop` to end `run` from another thread.

    Frame listeners are called on the threads that check frames, after the frame's events have been
    logged, so they must return quickly.
    """

    def __init__(
        self,
        settings: WatchSettings,
        detectors: Sequence[Detector],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.settings, self.detectors, self.clock = settings, detectors, clock
        self.destinations = destinations(settings)
        self.stop = threading.Event()
        self.cameras: dict[str, LiveCamera] = {}  # the live ones, once the watch has started
        self.pipelines: dict[str, CameraPipeline] = {}  # also of those that play a file
        self.frame_listeners: list[Callable[[ProcessedFrame], None]] = []
        self._videos: list[tuple[Camera, CameraPipeline]] = []
        self._unfinished = {camera.name for camera in settings.cameras if camera.is_file}
        self._crash: Exception | None = None
        self._log_alert: Event | None = None
        # No heartbeat at the start, or a watch that keeps crashing would seem to be well.
        self._beat_at = self._log_tried_at = self.ticked_at = clock()
        self._alarm_lock = threading.Lock()
        self._workers: list[threading.Thread] = []

    def run(self, page: AbstractContextManager[None] | None = None) -> bool:
        """Watch until `stop` is set, or until every source is a recording that has ended.

        `page` is entered once the log is open. With one, only `stop` ends the watch, so that the
        alarms of recordings can still be judged.
        Returns False if part of a recording was not checked, or if an event is still undelivered.
        """
        with self.opened(), page or nullcontext():
            threads = [self._start(camera.feed.read) for camera in self.cameras.values()]
            for _ in range(worker_count(len(self.cameras))):
                self._workers.append(self._start(self.scheduler.work, self.stop))
            for _ in range(worker_count(len(self._videos))):
                self._workers.append(self._start(self._play_videos))
            threads += self._workers
            try:
                while not self.stop.is_set() and (page or any(job.is_alive() for job in threads)):
                    time.sleep(_TICK)
                    self.tick()
            finally:  # after Ctrl-C too
                self.stop.set()
                _wait_for(threads)
        if self._crash:
            raise self._crash
        return self.queue.is_empty and not self._unfinished

    def wait_for_models(self) -> None:
        """Call this before the process ends: OpenVINO aborts it if a model is still running."""
        _wait_for(self._workers, _LAST_CHECK)

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Open the log, set up the cameras and deliver events, but read no frames.

        On leaving, each live camera is reported as blind, so that silence is not taken for safety.
        """
        with ExitStack() as stack:
            _lock_folder(self.settings.log, stack)
            self.log = AlarmLog(self.settings.log, self.settings.snapshot_megabytes)
            self.history, self.zones = AlarmHistory(self.log), DrawnZones(self.settings.log)
            self.recordings = RecordingStore(self.settings.log)
            self.queue, delivered = DeliveryQueue(self.log, self.destinations), threading.Event()
            senders = [self._start(worker.run, delivered) for worker in self.queue.workers]
            stack.callback(self._deliver_the_rest, senders, delivered)
            self._resume()
            for camera in self.cameras.values():
                stack.callback(camera.pipeline.stop)
            yield

    def tick(self) -> None:
        """Raise the alerts that are due, look after the log, and send the heartbeat."""
        for camera in self.cameras.values():
            camera.tick()
        self.ticked_at, records = self.clock(), self.history.records
        self.log.trim(
            self.queue.complete_to,
            lambda id_: id_ in self.recordings or (id_ in records and records[id_].is_quiet),
        )
        self._check_log()
        if self.settings.heartbeat and self.clock() - self._beat_at >= _BETWEEN_BEATS:
            self._beat_at = self.clock()
            self._start(self._beat, self.settings.heartbeat)

    def status(self) -> list[CameraStatus]:
        """The state of each live camera. Any thread may call this."""
        return [camera.status() for camera in self.cameras.values()]

    def emit(self, event: Event, frame: Frame | None = None) -> None:
        """Log an event, which also queues it for delivery. An alarm's `frame` is its snapshot."""
        picture = None
        try:
            picture = _alarm_snapshot(frame, event) if frame and event.box else None
        except Exception:  # the alarm matters more than its picture
            logger.exception("%s: the snapshot of an alarm cannot be drawn", event.camera)
        with self._alarm_lock:  # or two cameras that alarm together would miss each other
            if event.bearing is not None:
                event = self._positioned(event)
            event = self.log.append(event, picture)
        logger.info("%s %s %s", event.time, event.kind.upper(), event)

    def judge(self, alarm_id: str, verdict: Verdict) -> None:
        """Log and deliver an operator's verdict, unless it changes nothing. Any thread may."""
        if not (record := self.history.records.get(alarm_id)):
            raise MmfireError("This alarm is not in the log.")
        if verdict == (record.verdict or "undone"):
            return
        alarm, seen_at = record.event, None
        if not record.end and alarm.camera in self.pipelines:
            seen_at = self.pipelines[alarm.camera].last_place(alarm)
        quiet_seconds = self.quiet_seconds(alarm.camera, verdict)
        self.emit(verdict_event(record, verdict, quiet_seconds, seen_at))

    def quiet_seconds(self, camera: str, verdict: str) -> float:
        """For how long a verdict keeps a spot quiet. A camera that moves has no fixed spots."""
        if camera not in self.pipelines or self.pipelines[camera].rules.moving:
            return 0
        return {
            "false_alarm": self.settings.quiet_after_false_alarm,
            "known_source": self.settings.quiet_after_known_source,
        }.get(verdict, 0)

    def _positioned(self, alarm: Event) -> Event:
        camera = next(camera for camera in self.settings.cameras if camera.name == alarm.camera)
        alarm = replace(alarm, camera_position=camera.position)
        try:
            return with_position(alarm, self.history.records.values())
        except Exception:  # the alarm matters more than its position
            logger.exception("%s: the position of an alarm cannot be found", alarm.camera)
            return alarm

    def _resume(self) -> None:
        """Set up each camera with the events that an earlier watch left open."""
        still_open: dict[str, list[Event]] = {camera.name: [] for camera in self.settings.cameras}
        for event in self.log.still_open():
            if event.kind == "log_failure":
                self._log_alert = event
            elif event.camera in still_open:
                still_open[event.camera].append(event)
            else:
                why = "this camera is no longer watched: it was renamed or removed"
                self.emit(event.ending(why + "; a fire may still be burning" * bool(event.box)))
        self._check_log()
        live = {}
        for camera, detector in zip(self.settings.cameras, self.detectors, strict=True):
            pipeline = self._pipeline(camera, detector, still_open[camera.name])
            pipeline.on_frame = partial(_call_each, self.frame_listeners)
            pipeline.drawn_zones = partial(self.zones.places, camera.name)
            pipeline.dismissals = partial(self.history.dismissals, camera.name)
            self.pipelines[camera.name] = pipeline
            if count := sum(zone.camera == camera.name for zone in self.zones.all):
                logger.info("%s: ignore zones in %s: %d", camera.name, self.zones.file, count)
            if camera.is_file:
                self._videos.append((camera, pipeline))
            else:
                feed = Feed(live_source(camera, pipeline.min_interval), self.stop)
                live[camera.name] = LiveCamera(feed, pipeline, self.clock)
        self.cameras, self.scheduler = live, Scheduler(list(live.values()))

    def _pipeline(
        self, camera: Camera, detector: Detector, still_open: list[Event]
    ) -> CameraPipeline:
        if camera.is_file:
            return CameraPipeline(camera.name, camera, detector, self._emit_timed, still_open)
        file = self.settings.log / "views" / f"{digest(camera.name)}.npz"
        return CameraPipeline(
            camera.name, camera, detector, self.emit, still_open, file, self.clock
        )

    def _emit_timed(self, event: Event, frame: Frame | None) -> None:
        self.emit(replace(event, seconds=round(frame.seconds, 2)) if frame else event, frame)

    def _play_videos(self) -> None:
        while not self.stop.is_set():
            try:
                camera, pipeline = self._videos.pop(0)
            except IndexError:
                return
            if self._play(camera, pipeline):
                self._unfinished.remove(camera.name)

    def _play(self, camera: Camera, pipeline: CameraPipeline) -> bool:
        """Play a recording. Returns False if some of it could not be checked."""
        reason, checks = None, 0
        for result in pipeline.play(recording_frames(camera)):
            if self.stop.is_set():
                return False
            checks += result.status != "skipped"
            if result.reason and result.reason != reason:
                logger.warning("Not checked: %s", reason := result.reason)
        timing = pipeline.timing
        can_alarm = pipeline.watched > timing.confirm_after and checks >= timing.confirm_frames
        too_short = not (reason or can_alarm)
        if too_short:
            logger.warning("%s is too short to raise an alarm; try mmfire detect", camera.name)
        pipeline.finish()
        return not (reason or too_short)

    def _check_log(self) -> None:
        if self.log.failure and self.clock() - self._log_tried_at >= _BETWEEN_LOG_RETRIES:
            self._log_tried_at = self.clock()
            self.log.flush()
        failure, alert = self.log.failure, self._log_alert
        if failure and not alert:
            message = (
                f"the alarm log cannot be written to the disk ({failure.strerror}); "
                "the cameras are still watched, and events are still sent"
            )
            self._log_alert = Event("log_failure", _THE_WATCH, message)
            self.emit(self._log_alert)
        elif alert and not failure:
            self._log_alert = None
            self.emit(alert.ending("the alarm log is being written again"))

    def _beat(self, url: str) -> None:
        try:
            if not self.queue.is_stuck:
                request("GET", url)
        except DeliveryError as error:
            logger.warning("The heartbeat did not arrive (%s)", error)

    def _deliver_the_rest(self, senders: list[threading.Thread], done: threading.Event) -> None:
        self.log.flush()
        deadline = time.monotonic() + _LAST_DELIVERIES
        while not self.queue.is_empty and time.monotonic() < deadline:
            time.sleep(_TICK)
        done.set()
        _wait_for(senders)
        if self.log.failure:
            logger.warning("Some events are missing from the log, which cannot be written.")
        elif not self.queue.is_empty:
            logger.warning("Some events were not delivered. The next watch will send them.")

    def _start(self, job: Callable[..., None], *args: object) -> threading.Thread:
        def run() -> None:
            try:
                job(*args)
            except Exception as error:  # a restart is better than a watch that half works
                self._crash = error
                self.stop.set()

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        return thread


def load_detectors(settings: WatchSettings, **options: Any) -> list[Detector]:
    """A detector for each camera, made with `options` such as `device`.

    Cameras with the same model and threshold share one.
    """
    loaded: dict[tuple[str, str], Detector] = {}
    detectors = []
    for camera in settings.cameras:
        key = camera.model, repr(camera.threshold)  # a table of thresholds cannot be hashed
        try:
            if key not in loaded:
                loaded[key] = Detector(camera.model, threshold=camera.threshold, **options)
            detectors.append(detector := loaded[key])
        except MmfireError as error:
            raise MmfireError(f"{camera.name}: {error}") from error
        if camera.moving and detector.card.fixed_view:
            raise MmfireError(f"{camera.name}: its model needs a camera that is not moving")
        caveat = "; its model was trained on synthetic data" * detector.card.synthetic
        logger.info("%s: looking for %s%s", camera.name, detector.card.sought, caveat)
    return detectors


def live_source(camera: Camera, gap: float = 0) -> Source:
    """What a feed needs to know of a camera. `gap` is the seconds wanted between video frames."""
    gap = min(gap, camera.blind_after / 4)
    timeout, every = camera.blind_after, camera.every
    return Source(camera.source, camera.name, timeout, every, gap, camera.certificate)


def recording_frames(camera: Camera) -> Iterator[Frame | UnreadFrame]:
    """The frames of a camera whose source is a video file, `every` seconds apart if that is set."""
    return read_recording([Path(camera.source)], 1 / camera.every if camera.every else None)


def _alarm_snapshot(frame: Frame, alarm: Event) -> np.ndarray:
    """The frame in RGB, at most 1280 pixels wide or high, with the alarm's box drawn on it."""
    size = shrunk_size(*frame.size, SNAPSHOT_SIDE)
    box = np.multiply(alarm.box or [], size[0] / frame.size[0])
    found = Detections.from_json([{"box": box, "score": alarm.score, "label": alarm.label}])
    return draw(frame.pixels(size), found)


def _lock_folder(folder: Path, stack: ExitStack) -> None:
    try:
        stack.enter_context(FileLock(folder / ".lock").acquire(timeout=0))
    except Timeout:
        raise MmfireError(f"another watch is writing to {folder}") from None
    except OSError as error:
        if error.errno not in DISK_ERRORS:  # the log reports those, and the watch goes on
            raise


def _call_each(listeners: Sequence[Callable[[Any], None]], value: object) -> None:
    for listener in listeners:
        try:
            listener(value)
        except Exception:  # it must not cost an alarm
            logger.exception("A listener of the watch failed.")


def _wait_for(threads: list[threading.Thread], seconds: float = 2) -> None:
    """Wait only briefly, since a thread may be waiting for a camera or a server that hangs."""
    deadline = time.monotonic() + seconds
    for thread in threads:
        thread.join(deadline - time.monotonic())
