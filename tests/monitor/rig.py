"""Synthetic views, a stand-in model, and a watch that runs beside a test."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import cv2
import numpy as np

from mmfire.data.synthetic import Plume, draw_clip, draw_scene
from mmfire.inference.result import Detections, FrameResult
from mmfire.inference.status import BLANK
from mmfire.inference.stream import Stream
from mmfire.media.quality import is_blank
from mmfire.monitor.log import read_events
from mmfire.monitor.settings import WatchSettings, checked
from mmfire.monitor.watch import Watch
from tests.helpers import noise

FLAME_BOX = np.array([48, 160, 64, 192])
FLAME = draw_scene((384, 256), 0, np.random.default_rng(0))[0]
FLAME[160:192, 48:64] = 255, 0, 0


def smoke_views(size=(192, 144)):
    """The plume's box, and five seconds with it and without."""
    plume = Plume(size, np.random.default_rng(100), (0.8, 1))
    return plume.box, *(list(draw_clip(size, 50, 100, smoke)) for smoke in (plume, None))


@cache
def _scenery(scene, side):
    coarse, fine = (cv2.resize(noise(n, n, 1000 + scene), (side, side)) for n in (12, 48))
    return coarse // 4 + fine // 4 + 16


def view(number, side=64, fire=False, scene=0):
    """A fixed camera's picture of a `scene`. It differs a little with each number."""
    picture = _scenery(scene, side) + cv2.resize(noise(8, 8, number) // 10, (side, side))
    if fire:
        picture[:32, :32] = 255, 0, 0
    return picture


def found(*boxes, scores=None, labels=None):
    """Flames, unless `labels` has a 1 for smoke."""
    scores = np.ones(len(boxes)) if scores is None else np.array(scores, float)
    labels = np.zeros(len(boxes), int) if labels is None else np.array(labels, int)
    return Detections(np.array(boxes, float).reshape(-1, 4), scores, labels, ("fire", "smoke"))


def red_boxes(frame):
    red = cv2.inRange(frame.pixels(frame.size), (200, 0, 0), (255, 60, 60))
    x, y, width, height = cv2.boundingRect(red)
    return found((x, y, x + width, y + height)) if width else found()


class RedIsFire:
    """A stand-in model, which keeps the frames that it is given."""

    def __init__(self, confirm_frames=3, min_interval=0):
        self.card = SimpleNamespace(confirm_frames=confirm_frames, fixed_view=False, training={})
        self.predictor = SimpleNamespace(min_interval=min_interval)
        self.seen = []

    def stream(self):
        return Stream(self.judge, "")

    def judge(self, frame):
        self.seen.append(frame)
        result = FrameResult(frame.source, "ok", red_boxes(frame), frame.number, frame.time)
        if not is_blank(frame.pixels(frame.size)):
            return result
        return replace(result if result.detections else result.unsupported(BLANK), blank=True)


def wait_until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def logged(folder, kind=None):
    file = folder / "alarms" / "alarms.jsonl"
    return [event for event in read_events(file) if kind in (None, event.kind)]


@contextmanager
def watching(folder, cameras, detectors, **settings):
    watch = Watch(checked(WatchSettings, {"camera": cameras, **settings}, folder), detectors)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(watch.run)
        try:
            yield watch
        finally:
            watch.stop.set()
        assert running.result()
