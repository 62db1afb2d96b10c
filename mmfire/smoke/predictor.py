"""Running a trained smoke model: from the features of blocks to boxes around smoke.

The SVM is stored as plain arrays, so this needs no scikit-learn.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import cv2
import numpy as np

from mmfire.errors import ModelError
from mmfire.media.frames import Frame
from mmfire.smoke.features import CELL, HOG_BINS, VLBP_BINS, Features, Histograms, HistogramTable
from mmfire.smoke.kernels import Kernel, Pairs, kernel_sum
from mmfire.smoke.motion import RunningMean
from mmfire.smoke.observer import Observer, SampledFrame, Unusable
from mmfire.smoke.settings import GROUPS, SmokeSettings, settings_by_mode

MOST_BLOCKS = 10_000  # to train on; the kernel matrices grow with the square of it
_HISTOGRAM_ARRAYS = ("starts", "bins", "counts")

_STILL, _LEAST, _MOST = -1.0, -1.5, 3.0  # margins are clipped, so that no one block decides alone


def scorer_arrays(
    support: Features,
    weights: np.ndarray,
    intercept: float,
    kernels: list[Kernel],
    units: np.ndarray,
) -> dict[str, np.ndarray]:
    """The arrays that a model file stores for a `Scorer`.

    `support` holds the support vectors, and `units` the number that each cue is divided by.
    """
    arrays = {
        "weights": weights.astype(np.float32),
        "intercept": np.array(intercept),
        "kernels": np.array([kernel[1:] for kernel in kernels]),
        "cue_units": units,
    }
    for name, values in support.items():
        if isinstance(values, Histograms):
            arrays |= {f"{name}_{key}": getattr(values, key) for key in _HISTOGRAM_ARRAYS}
        else:
            arrays[name] = values
    return arrays


def in_units(features: Features, units: np.ndarray) -> Features:
    """The features with each cue divided by its unit, so that all cues have a similar range."""
    return features | ({"cues": features["cues"] / units} if "cues" in features else {})


class Scorer:
    """The decision function of the SVM that `scorer_arrays` describes."""

    def __init__(self, settings: SmokeSettings, arrays: Mapping[str, np.ndarray]) -> None:
        self.weights, self.intercept = arrays["weights"], float(arrays["intercept"])
        self.units = arrays["cue_units"]
        numbers = zip(settings.kinds.values(), arrays["kernels"].tolist(), strict=True)
        self.kernels = [Kernel(kind, *values) for kind, values in numbers]
        if not 0 < len(self.weights) <= MOST_BLOCKS or (self.units <= 0).any():
            raise ValueError("the support vectors or the units are out of range")

        cells, rows = (settings.block // CELL) ** 2, len(self.weights)
        widths = {"hog": cells * HOG_BINS, "cues": sum(GROUPS[name] for name in {*settings.cues})}
        support: Features = {}
        for name in settings.kinds:
            if name == "vlbp":
                starts, bins, counts = (arrays[f"{name}_{key}"] for key in _HISTOGRAM_ARRAYS)
                support[name] = Histograms(
                    starts.reshape(rows + 1), bins, counts, cells * VLBP_BINS
                )
            else:
                support[name] = arrays[name].reshape(rows, widths[name])
        support = in_units(support, self.units)
        self.support = {name: _Support(vectors) for name, vectors in support.items()}

    def __call__(self, features: Features) -> np.ndarray:
        """Each block's distance from the SVM's boundary; smoke is on the positive side."""
        features = in_units(features, self.units)
        pairs = (support.pairs(features[name]) for name, support in self.support.items())
        return kernel_sum(self.kernels, pairs) @ self.weights + self.intercept


class _Support:
    def __init__(self, vectors: Histograms | np.ndarray) -> None:
        self.squares = _squared_lengths(vectors)
        self.dots: Callable[[Any], np.ndarray] = (
            HistogramTable(vectors).dots
            if isinstance(vectors, Histograms)
            else np.ascontiguousarray(vectors.T).__rmatmul__
        )

    def pairs(self, vectors: Histograms | np.ndarray) -> Pairs:
        return Pairs(self.dots(vectors), _squared_lengths(vectors), self.squares)


def _squared_lengths(vectors: Histograms | np.ndarray) -> np.ndarray:
    if isinstance(vectors, Histograms):
        return vectors.squared_lengths()
    return np.einsum("ij,ij->i", vectors, vectors)


class ScoreSmoother:
    """For each block of one camera, the SVM's margins averaged over time and over neighbours."""

    def __init__(self, settings: SmokeSettings, scorer: Scorer) -> None:
        self.scorer, self.square = scorer, (settings.spread, settings.spread)
        self.mean, self.still_rim = RunningMean(settings.persistence), settings.still_rim

    def add(self, blocks: np.ndarray, features: Features) -> np.ndarray:
        """Classify a frame's `blocks` (rows, columns), and return all smoothed margins."""
        margins = np.full(blocks.shape, _STILL, np.float32)
        if blocks.any():
            margins[blocks] = self.scorer(features).clip(_LEAST, _MOST)
        mean = self.mean.add(margins)
        if self.still_rim:  # mirrored, one block near a corner would count four times
            return cv2.blur(mean - _STILL, self.square, borderType=cv2.BORDER_CONSTANT) + _STILL
        return cv2.blur(mean, self.square)


def smoke_boxes(
    smoothed: np.ndarray, margin: float, threshold: float, spread: int
) -> tuple[np.ndarray, np.ndarray]:
    """Boxes (N, 4) as fractions of the frame, and their scores (N,), which reach `threshold`.

    `smoothed` (rows, columns) has each block's margin. One that equals `margin` scores 0.5.
    """
    scores = 1 / (1 + np.exp(2 * (margin - smoothed.astype(float))))
    smoky = (scores >= threshold) & (smoothed > _STILL + 0.05)
    if not smoky.any():
        return np.zeros((0, 4)), np.zeros(0)
    # Each block's score is the mean of a square of blocks, so the whole square is boxed.
    anchor = (spread - 1) // 2
    square = np.ones((spread, spread), np.uint8)
    covered = cv2.dilate(smoky.view(np.uint8), square, anchor=(anchor, anchor))
    count, groups, extents, _ = cv2.connectedComponentsWithStats(covered)
    best = np.array([scores[groups == group].max() for group in range(1, count)])
    corners, sides = extents[1:, :2], extents[1:, 2:4]
    return np.hstack([corners, corners + sides]) / np.tile(smoothed.shape[::-1], 2), best


@dataclass(frozen=True)
class SmokeResult:
    """One frame's boxes (N, 4) in pixels and their scores (N,), or the reason for having none."""

    status: Literal["ok", "warming_up", "unsupported"] = "warming_up"
    boxes: np.ndarray = field(default_factory=lambda: np.zeros((0, 4)))
    scores: np.ndarray = field(default_factory=lambda: np.zeros(0))
    reason: str | None = None


class SmokeModel:
    """A trained model: an SVM and a threshold on its margin for each frame-rate mode it learnt.

    The name of each array starts with its mode. The threshold is stored as `level`.
    """

    def __init__(self, config: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
        every = settings_by_mode(config)
        self.settings = {mode: every[mode] for mode in every if f"{mode}_level" in arrays}
        if not self.settings:
            raise ModelError("the smoke model has not been trained")
        try:
            self.margins = {mode: float(arrays[f"{mode}_level"]) for mode in self.settings}
            self.scorers = {
                mode: Scorer(settings, {k.removeprefix(f"{mode}_"): v for k, v in arrays.items()})
                for mode, settings in self.settings.items()
            }
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise ModelError(f"the weights and the config do not fit: {error!r}") from error


class SmokeStream:
    """The state of one camera or clip. Call it with each frame, in order."""

    def __init__(self, model: SmokeModel) -> None:
        self.model, self.observer = model, Observer(model.settings)
        self.result = SmokeResult()
        self.smoother: ScoreSmoother

    def __call__(self, frame: Frame, threshold: float) -> SmokeResult:
        observation = self.observer(frame)
        if isinstance(observation, SampledFrame):
            result = self._judge(observation, threshold)
            self.result = replace(result, boxes=result.boxes * np.tile(frame.size, 2))
        elif isinstance(observation, Unusable):
            self.result = SmokeResult("unsupported", reason=observation.reason)
        elif observation == "warming_up":
            self.result = SmokeResult()
        return self.result

    def _judge(self, sampled: SampledFrame, threshold: float) -> SmokeResult:
        if sampled.is_first:
            self.smoother = ScoreSmoother(sampled.settings, self.model.scorers[sampled.mode])
        smoothed = self.smoother.add(
            sampled.blocks, sampled.features() if sampled.blocks.any() else {}
        )
        if sampled.warming_up:
            return SmokeResult()
        margin = self.model.margins[sampled.mode]
        return SmokeResult("ok", *smoke_boxes(smoothed, margin, threshold, sampled.settings.spread))
