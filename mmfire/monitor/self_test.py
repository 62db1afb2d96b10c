"""The self-test of a watch's cameras and destinations. It does not change the alarm log."""

import logging
import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from mmfire.errors import MmfireError
from mmfire.inference.drawing import draw_truth
from mmfire.media.frames import Frame, UnreadFrame
from mmfire.media.images import read_image, shrunk_size, write_image
from mmfire.media.live import first_frame
from mmfire.monitor.delivery import DeliveryError, Destination, destinations, request
from mmfire.monitor.log import Event
from mmfire.monitor.settings import Camera, WatchSettings
from mmfire.monitor.views import CameraViews, signature
from mmfire.monitor.watch import SNAPSHOT_SIDE, live_source, recording_frames

logger = logging.getLogger(__name__)

_NO_FIRE = "THIS IS A TEST; nothing was seen"


def save_previews(settings: WatchSettings) -> list[Path | None]:
    """Save a picture from each camera, and that of each named preset, with the ignore zones.

    Returns the file of each camera, or None for a camera that gave no picture.
    """
    files: list[Path | None] = []
    for number, camera in enumerate(settings.cameras, 1):
        file = settings.log / "previews" / f"{number}_{_file_name(camera.name)}.jpg"
        try:
            _save_preview(camera, file)
            files.append(file)
        except MmfireError as error:
            logger.warning("%s: FAILED: %s", camera.name, error)
            files.append(None)
    return files


def send_test_alarm(settings: WatchSettings, snapshot: Path | None) -> bool:
    """Send an alarm that is marked as a test, its end, and a heartbeat. Say if all arrived."""
    camera, whole = settings.cameras[0].name, [0.0, 0.0, 1.0, 1.0]
    alarm = Event("alarm", camera, _NO_FIRE, None, "test", 1.0, whole, whole, test=True)
    if snapshot:
        alarm = replace(alarm, snapshot=snapshot.relative_to(settings.log).as_posix())
    end = Event("alarm_ended", camera, _NO_FIRE, alarm.id, test=True)

    def send_both(destination: Destination) -> None:
        destination.send(alarm, snapshot)
        destination.send(end, None)

    trials = {target.name: partial(send_both, target) for target in destinations(settings)}
    if not trials:
        raise MmfireError("no webhook or notify URL is set, so a test alarm cannot be sent")
    if settings.heartbeat:
        trials["heartbeat"] = partial(request, "GET", settings.heartbeat)
    all_arrived = True
    for name, trial in trials.items():
        try:
            trial()
            logger.info("%s: accepted", name)
        except DeliveryError as error:
            logger.warning("%s: FAILED: %s", name, error)
            all_arrived = False
    return all_arrived


def _save_preview(camera: Camera, file: Path) -> None:
    views = CameraViews(camera)
    for number, preset in enumerate(camera.presets, 1):
        reference = Frame.of(read_image(preset.picture))
        path = file.with_stem(f"{file.stem}_{number}_{_file_name(preset.name)}")
        write_image(path, _preview_snapshot(reference, camera.ignore + preset.ignore))
        logger.info("%s: the preview of its preset %s is in %s", camera.name, preset.name, path)
    frame = _first_frame(camera)
    shown = views.recognise(signature(frame)).view.preset
    write_image(file, _preview_snapshot(frame, camera.ignore + (shown.ignore if shown else [])))
    logger.info("%s: its view is in %s", camera.name, file)
    if camera.presets:
        logger.info("%s: it now shows %s", camera.name, shown.name if shown else "no named preset")


def _first_frame(camera: Camera) -> Frame:
    if not camera.is_file:
        return first_frame(live_source(camera))
    frame = next(recording_frames(camera))
    if isinstance(frame, UnreadFrame):
        raise frame.error
    return frame


def _file_name(name: str) -> str:
    return re.sub(r"\W+", "_", name)[:50]


def _preview_snapshot(frame: Frame, zones: list[list[float]]) -> np.ndarray:
    """The frame with its ignore zones, and a line at each tenth to read their corners from."""
    size = shrunk_size(*frame.size, SNAPSHOT_SIDE)
    pixels = frame.pixels(size)
    lined = pixels.copy()
    for x, y in np.outer(np.arange(1, 10) / 10, size).astype(int):
        lined[y] = lined[:, x] = 255
    boxes = np.reshape(zones, (-1, 4)) * np.tile(size, 2)
    faint = cv2.addWeighted(pixels, 0.5, lined, 0.5, 0)
    return draw_truth(faint, boxes, ["ignored"] * len(zones), "lines are 0.1 apart")
