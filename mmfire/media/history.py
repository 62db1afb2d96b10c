"""What changed in a fixed view: its earlier pictures, aligned and matched in exposure."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

MINUTE = 60.0  # seconds
LAGS = (1, 2, 3, 6, 12)  # minutes; a picture is compared with those that are about this much older
STRIDE = 8  # pixels for each cell of the change network's map
CHANNELS = 3 + len(LAGS) + 2

_COLOUR_LAGS = 1, 4  # indices of the lags whose change of colour is used too
_TONES = 8
_NOISE = 4  # grey levels; larger differences are compressed
_SHORTEST_LAG, _LONGEST_LAG = 0.75 * MINUTE, 45 * MINUTE
_LEAST_SHIFT = 0.7  # pixels; smaller shifts are not worth the blur of resampling
_LEAST_MATCH = 0.12  # the peak of the phase correlation; two different views have less
_MOST_SHIFT = 0.04  # of the frame; a camera that moves further shows another view


class TonedPicture(NamedTuple):
    """(H, W, 3) RGB pixels, and the (3, tones) levels that describe the whole frame's exposure."""

    pixels: np.ndarray
    tones: np.ndarray

    @classmethod
    def of(cls, pixels: np.ndarray) -> "TonedPicture":
        """The tones are the means of equally large groups of each channel's sorted values."""
        values = np.sort(pixels[::5, ::5].reshape(-1, 3).T, kind="stable")
        return cls(pixels, np.stack([_means(values, index) for index in range(_TONES)], axis=1))


def _means(values: np.ndarray, index: int) -> np.ndarray:
    start, end = (position * values.shape[1] // _TONES for position in (index, index + 1))
    return values[:, start : max(end, start + 1)].mean(axis=1)


def change_channels(current: TonedPicture, earlier: Sequence[TonedPicture]) -> np.ndarray:
    """(CHANNELS, H, W) float32: the picture, and how it differs from one picture for each lag."""
    now = current.pixels.astype(np.float32)
    channels = [now[..., index] / 64 - 2 for index in range(3)]
    for lag, before in enumerate(earlier):
        change = now - cv2.LUT(before.pixels, _tone_curve(before.tones, current.tones))
        channels.append(_compressed(cv2.cvtColor(change, cv2.COLOR_RGB2GRAY)))
        if lag in _COLOUR_LAGS:
            channels.append(_compressed(change[..., 0] - change[..., 2]))
    return np.stack(channels)


def _tone_curve(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """A (1, 256, 3) table that maps each channel's old tones onto the new ones."""
    levels = np.arange(256)
    curves = [levels + np.interp(levels, a, b - a) for a, b in zip(old, new, strict=True)]
    return np.stack(curves, axis=1)[None].clip(0, 255).astype(np.float32)


def _compressed(change: np.ndarray) -> np.ndarray:
    return change / np.sqrt(_NOISE * (np.abs(change) + _NOISE))


def lagged(times: Sequence[float] | np.ndarray, now: float) -> list[int]:
    """For each of LAGS, the index of the best of the earlier `times`; none if none is of use."""
    ages = now - np.asarray(times, float)
    usable = np.flatnonzero((ages >= _SHORTEST_LAG) & (ages <= _LONGEST_LAG))
    if not len(usable):
        return []
    return [int(usable[np.abs(ages[usable] - lag * MINUTE).argmin()]) for lag in LAGS]


class History:
    """The recent pictures of one fixed view, about a minute apart."""

    def __init__(self) -> None:
        self.times: list[float] = []
        self.pictures: list[TonedPicture] = []
        self._reference = np.zeros(0)  # the `_ground_rows` of the last picture

    def add(
        self, pixels: np.ndarray, time: float
    ) -> tuple[TonedPicture, list[TonedPicture]] | None:
        """The new picture, aligned with the earlier ones, and an earlier picture for each lag.

        There are no earlier pictures at first, after a long break, or when the view has changed.
        The result is None if the same view was added less than about a minute ago.
        """
        # Even a frame that comes too soon is compared, so that a new view is noticed at once.
        shift = self._shift(pixels) if self.times and time >= self.times[-1] else None
        if shift is None:
            self.times, self.pictures, shift = [], [], (0, 0)
        elif time - self.times[-1] < _SHORTEST_LAG:
            return None
        picture = TonedPicture.of(_shifted(pixels, *shift))
        self._reference = _ground_rows(picture.pixels)
        earlier = [self.pictures[index] for index in lagged(self.times, time)]
        self.times.append(time)
        self.pictures.append(picture)
        while self.times[2:] and time - self.times[1] >= (LAGS[-1] - 1) * MINUTE:
            del self.times[0], self.pictures[0]
        return picture, earlier

    def _shift(self, pixels: np.ndarray) -> tuple[float, float] | None:
        """The x and y that align a picture with the last one, or None if it shows another view."""
        if pixels.shape != self.pictures[-1].pixels.shape:
            return None
        size, rows = pixels.shape[1::-1], _ground_rows(pixels)
        if min(rows.shape) < 8:
            return None
        (x, y), match = cv2.phaseCorrelate(rows, self._reference)
        is_same_view = match >= _LEAST_MATCH and max(abs(x), abs(y)) <= _MOST_SHIFT * max(size)
        return (x, y) if is_same_view else None


def _shifted(pixels: np.ndarray, x: float, y: float) -> np.ndarray:
    """Always a new array, because a caller may reuse its own."""
    if max(abs(x), abs(y)) < _LEAST_SHIFT:
        return pixels.copy()
    shift = np.array([[1, 0, x], [0, 1, y]])
    return cv2.warpAffine(pixels, shift, pixels.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)


def _ground_rows(pixels: np.ndarray) -> np.ndarray:
    """The lower rows in grey: clouds drift above them, and a clock may be burnt in below."""
    rows = pixels[round(0.45 * len(pixels)) : round(0.92 * len(pixels)) + 1]
    return cv2.cvtColor(rows, cv2.COLOR_RGB2GRAY).astype(np.float32)
