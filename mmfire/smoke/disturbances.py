"""A shaking mast and jumps of exposure, imitated, so that training sees what is left of them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from mmfire.data.frames import Frame, Size

_SECONDS_BETWEEN_JUMPS = 1.5


def disturbed(frames: Iterable[Frame], shake: float, jump: float, seed: int) -> Iterator[Frame]:
    """`shake` is a deviation in working pixels, and `jump` the largest factor of exposure."""
    rng, gain, next_jump = np.random.default_rng(seed), 1.0, 0.0
    for frame in frames:
        if (frame.time or frame.number) >= next_jump:
            gain = jump ** rng.uniform(-1, 0.5)
            next_jump = (frame.time or frame.number) + rng.exponential(_SECONDS_BETWEEN_JUMPS)
        yield replace(frame, pixels=partial(_pixels, frame, rng.normal(0, shake, 2), gain))


def _pixels(frame: Frame, shift: np.ndarray, gain: float, size: Size) -> np.ndarray:
    move = np.column_stack([np.eye(2), shift])
    rgb = cv2.warpAffine(frame.pixels(size), move, size, borderMode=cv2.BORDER_REFLECT)
    return cv2.convertScaleAbs(rgb, alpha=gain)
