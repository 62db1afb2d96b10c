"""A bounded set of decoded frames that slides through the training set."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from mmfire.data.dataset import Dataset, Sample
from mmfire.data.images import read_image, shrink

POOL_FRAMES = 64
CROPS_PER_DECODE = 4
_LURES = 128
_SPOT_QUANTILE = 0.99
_LURE_STRIDE = 4


@dataclass(frozen=True)
class Frame:
    """A training image at the working scale."""

    sample: Sample
    pixels: np.ndarray
    boxes: np.ndarray
    # Hard negatives, each (N, 2) x, y. Found by colour, so that every model gets the same.
    lures: np.ndarray  # flame-coloured places that are not fire
    spots: np.ndarray  # places redder than their surroundings, as a flame behind branches is


class FramePool:
    """Which frames a crop may use depends on its number alone, so a resumed run sees the same."""

    def __init__(self, dataset: Dataset, frame_size: int, seed: int) -> None:
        self.dataset, self.frame_size, self.seed = dataset, frame_size, seed
        self._decoded: dict[int, Frame] = {}

    def members(self, crop: int) -> np.ndarray:
        """The indices of the frames open to crop number `crop`. All others leave memory."""
        count = len(self.dataset)
        if count <= POOL_FRAMES:
            return np.arange(count)
        first = crop // CROPS_PER_DECODE
        order = _shuffled(count, self.seed)
        members = order[np.arange(first, first + POOL_FRAMES) % count]
        for index in self._decoded.keys() - set(members.tolist()):
            del self._decoded[index]
        return members

    def frame(self, index: int) -> Frame:
        if index not in self._decoded:
            sample = self.dataset.samples[index]
            pixels = read_image(sample.path, self.frame_size)
            scale = np.array(pixels.shape[1::-1]) / (sample.width, sample.height)
            boxes = sample.boxes * np.tile(scale, 2)
            rng = np.random.default_rng([self.seed, index])
            self._decoded[index] = Frame(
                sample, pixels, boxes, *_hard_negatives(pixels, boxes, rng)
            )
        return self._decoded[index]


@lru_cache(maxsize=2)
def _shuffled(count: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).permutation(count)


def _hard_negatives(
    pixels: np.ndarray, boxes: np.ndarray, rng: np.random.Generator
) -> list[np.ndarray]:
    small = shrink(pixels, max(1, max(pixels.shape[:2]) // _LURE_STRIDE))
    stride = max(pixels.shape[:2]) / max(small.shape[:2])
    red, green, blue = cv2.split(small.astype(np.float64))
    warmth = ((red - blue).clip(0) * (red >= green)) ** 4
    contrast = red - green - cv2.GaussianBlur(red - green, (0, 0), 3)
    clear = np.ones(red.shape, bool)
    for x1, y1, x2, y2 in (boxes / stride).astype(int):
        # With a margin, for the glow round a fire.
        clear[max(0, y1 - 4) : y2 + 5, max(0, x1 - 4) : x2 + 5] = False
    places = []
    for appeal in (warmth, contrast > np.quantile(contrast * clear, _SPOT_QUANTILE)):
        weights = (appeal * clear).ravel() + 1e-9
        chosen = rng.choice(weights.size, _LURES, p=weights / weights.sum())
        places.append((np.stack(np.unravel_index(chosen, red.shape)[::-1], axis=1) + 0.5) * stride)
    return places
