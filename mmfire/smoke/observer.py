"""From one camera's frames to the blocks that move and their features. Nothing here is learnt.

The frames may first be stabilised. That removes sudden changes of exposure and the shaking of a
mast, and keeps slow changes.
"""

import statistics
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import cv2
import numpy as np

from mmfire.media.frames import SLOW_GAP, UNTIMED_FPS, Frame, Size
from mmfire.media.images import block_means
from mmfire.media.quality import blindness
from mmfire.smoke.cues import Cues
from mmfire.smoke.features import Features, cell_corners, hog, vlbp
from mmfire.smoke.motion import Motion, RunningMean, clean_mask, region_blocks
from mmfire.smoke.settings import SmokeSettings

_FIRST_JUDGED, _WARM_UP = 6, 10  # sampled frames
# The most frames between two samples. So warm-up ends within 50 frames, even if the clock is stuck.
_MOST_FRAMES_WARMING, _MOST_FRAMES = 5, 25

_MOST_SHIFT, _LEAST_SHIFT = 8.0, 0.2  # pixels
_KEPT = 0.95  # the share of a correction that is kept from one frame to the next


@dataclass(frozen=True)
class SampledFrame:
    """The motion in the frame before the newest, since three-frame methods need a later frame."""

    mode: str
    settings: SmokeSettings
    number: int  # since the observer last restarted
    rgb: np.ndarray
    greys: tuple[np.ndarray, ...]
    moving: np.ndarray  # (rows, columns): the share of each block that moves
    blocks: np.ndarray  # (rows, columns): whether to classify each block
    cues: np.ndarray | None

    @property
    def warming_up(self) -> bool:
        """Whether it is too early to report a result."""
        return self.number < _WARM_UP

    @property
    def is_first(self) -> bool:
        """Whether this is the first frame with blocks since the observer restarted."""
        return self.number == _FIRST_JUDGED

    def features(self) -> Features:
        """The features of the blocks that are to be classified."""
        corners = cell_corners(self.blocks, self.settings.block)
        makers = {
            "vlbp": lambda: vlbp(self.greys, corners),
            "hog": lambda: hog(self.greys[1], corners),
            "cues": lambda: np.asarray(self.cues)[self.blocks],
        }
        return {name: makers[name]() for name in self.settings.kinds}


class Unusable(NamedTuple):
    """A frame that cannot be judged, and why."""

    reason: str


Observation = SampledFrame | Unusable | Literal["warming_up", "skipped"]


class Observer:
    """Takes one camera's frames in order, and returns an `Observation` for each.

    It restarts when the frame size or the frame-rate mode changes, after a gap in time, and after
    an unusable frame.
    """

    def __init__(self, settings: Mapping[str, SmokeSettings]) -> None:
        self.settings = settings
        self.gaps: deque[float] = deque(maxlen=5)
        self.time: float | None = None
        self.pipeline: _Pipeline | None = None

    def __call__(self, frame: Frame) -> Observation:
        last = self.time
        self.time = (last or 0) + 1 / UNTIMED_FPS if frame.time is None else frame.time
        if last is None:
            return "warming_up"  # the frame rate is not known yet
        gap = abs(self.time - last)
        self.gaps.append(gap)
        usual = statistics.median(self.gaps)
        if gap > max(5, 10 * usual):
            self.pipeline = None
        # A camera near the limit must not flip between the two modes with every late frame.
        leeway = {"video": 1.5, "slow": 1 / 1.5}[self.pipeline.mode] if self.pipeline else 1
        mode = "slow" if usual > leeway * SLOW_GAP else "video"
        if mode not in self.settings:
            apart = "more" if mode == "slow" else "less"
            return Unusable(f"the model was not trained on frames {apart} than {SLOW_GAP} s apart")
        if self.pipeline is None or (self.pipeline.mode, self.pipeline.size) != (mode, frame.size):
            self.pipeline = _Pipeline(mode, self.settings[mode], frame.size)
        observation = self.pipeline.process(frame, self.time)
        if isinstance(observation, Unusable):
            self.pipeline = None
        return observation


class _Pipeline:
    def __init__(self, mode: str, settings: SmokeSettings, size: Size) -> None:
        self.mode, self.settings, self.size = mode, settings, size
        self.working_size = settings.working_size(size)
        self.stabilisers = [kind() for name, kind in STABILISERS.items() if name in settings.steady]
        self.motion = Motion(settings.motion, settings.lag)
        with_cues = "cues" in settings.kinds
        self.cues = Cues(settings.block, settings.cues, settings.lag) if with_cues else None
        self.greys: deque[np.ndarray] = deque(maxlen=3)
        self.rgb = np.zeros(0)
        self.samples, self.frames_waited, self.sampled_at = 0, 0, -np.inf

    def process(self, frame: Frame, time: float) -> Observation:
        self.frames_waited += 1
        overdue = self.frames_waited >= (
            _MOST_FRAMES_WARMING if self.samples < _WARM_UP else _MOST_FRAMES
        )
        if abs(time - self.sampled_at) < 0.98 * self.settings.step and not overdue:
            return "skipped"
        self.samples, self.frames_waited, self.sampled_at = self.samples + 1, 0, time
        rgb = frame.pixels(self.working_size)
        if reason := blindness(rgb):
            return Unusable(reason)
        for stabilise in self.stabilisers:
            rgb = stabilise(rgb)
        middle, self.rgb = self.rgb, rgb.copy()  # a caller may reuse its array
        self.greys.append(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY))
        cues = self.cues(rgb) if self.cues else None
        if len(self.greys) < 3:
            return "warming_up"
        mask = clean_mask(self.motion(self.greys, middle))
        if self.samples < _FIRST_JUDGED:
            return "warming_up"
        settings = self.settings
        moving = block_means(mask, settings.block) / 255
        blocks = region_blocks(mask, settings.block) & (moving >= settings.least_motion)
        return SampledFrame(
            self.mode, settings, self.samples, middle, (*self.greys,), moving, blocks, cues
        )


class ExposureStabiliser:
    """Takes one camera's RGB frames in order, and returns them at a constant brightness."""

    def __init__(self) -> None:
        self.last: np.ndarray | None = None
        self.gain = 1.0

    def __call__(self, rgb: np.ndarray) -> np.ndarray:
        brightness = block_means(rgb, 16).mean(axis=2) + 1
        if self.last is not None:
            low, jump, high = np.quantile(self.last / brightness, [0.25, 0.5, 0.75])
            shared = low > 1 or high < 1  # unlike smoke, exposure changes the whole view
            self.gain = (self.gain * (jump if shared else 1)) ** 0.999
        self.last = brightness
        return cv2.convertScaleAbs(rgb, alpha=self.gain)


class ShakeStabiliser:
    """Takes one camera's RGB frames in order, and shifts them back by up to 8 pixels."""

    def __init__(self) -> None:
        self.last: np.ndarray | None = None
        self.shift = np.zeros(2)
        self.drift = RunningMean(16)

    def __call__(self, rgb: np.ndarray) -> np.ndarray:
        grey = block_means(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), 2)
        if self.last is not None:
            moved = 2 * _common_motion(self.last, grey)
            # Stabilised clouds would look like smoke, so steady motion is not removed.
            jolt = moved - self.drift.add(moved)
            self.shift = (_KEPT * (self.shift + jolt)).clip(-_MOST_SHIFT, _MOST_SHIFT)
        self.last = grey
        if np.abs(self.shift).max() < _LEAST_SHIFT:
            return rgb
        back = np.column_stack([np.eye(2), -self.shift])
        return cv2.warpAffine(rgb, back, rgb.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)


def _common_motion(before: np.ndarray, now: np.ndarray) -> np.ndarray:
    """How far most of the view has moved, or 0 if its regions disagree."""
    height, width = now.shape
    grid = np.meshgrid(np.linspace(8, width - 9, 8), np.linspace(8, height - 9, 6))
    points = np.stack(grid, axis=-1).reshape(-1, 2).astype(np.float32)
    places, found, _ = cv2.calcOpticalFlowPyrLK(
        before, now, points, points.copy(), winSize=(15, 15), maxLevel=1, minEigThreshold=1e-3
    )
    moves = (places - points)[found.ravel() > 0]
    if len(moves) < 8:
        return np.zeros(2)
    common = np.median(moves, axis=0)
    return common * (np.median(np.hypot(*(moves - common).T)) < 0.25)


STABILISERS: dict[str, type[ExposureStabiliser | ShakeStabiliser]] = {
    "exposure": ExposureStabiliser,
    "shake": ShakeStabiliser,
}
