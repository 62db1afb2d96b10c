"""One frame of a video, of a folder of frames, or of a camera."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

Size = tuple[int, int]  # width and height
UNTIMED_FPS = 25  # assumed where frames have no times
SLOW_GAP = 1.5  # seconds; frames further apart are a sequence of stills, not video


@dataclass(frozen=True)
class Frame:
    """`pixels(size)` gives upright RGB, made only when asked for, and only as large as asked."""

    source: str
    size: Size
    pixels: Callable[[Size], np.ndarray]
    number: int = 0
    time: float | None = None  # seconds since the first frame

    @classmethod
    def of(
        cls, rgb: np.ndarray, source: str = "", number: int = 0, time: float | None = None
    ) -> "Frame":
        own = rgb.shape[1], rgb.shape[0]

        def pixels(size: Size) -> np.ndarray:
            return rgb if size == own else cv2.resize(rgb, size, interpolation=cv2.INTER_AREA)

        return cls(source, own, pixels, number, time)
