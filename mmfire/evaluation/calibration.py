"""Choosing each class's threshold from a model's candidates on validation images.

N is a number of images, C of classes, and G of the thresholds that are tried.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from mmfire.boxes import intersections, logit
from mmfire.data.dataset import Sample
from mmfire.evaluation.metrics import Evaluation
from mmfire.inference.tiling import with_odds

# Even steps of the logit, since the scores of some models crowd just below 1.
_GRID = 1 / (1 + np.exp(-np.arange(-4, 9, 0.03)))
_SMOOTHING = 0.15  # logits by which a score might differ on another, similar image
_NEAR_BEST, _USABLE = 0.95, 0.75  # shares of the best F1
_TO_REJECT_PRIOR = 2, 6  # images: too few to show that the prior is not usable, and enough
_PRIOR_IMAGES = 30  # the prior counts as much as this many images that show the class
_FEW_FIRE_FREE, _ENOUGH_FIRE_FREE = 10, 300  # images
_SMALL_SOURCE = 20  # a source with this many images counts half as much as a huge one
_CLASS_RECALL_WEIGHT, _DISTANCE_WEIGHT = 0.2, 0.01  # against image-level recall
_POSSIBLE_ODDS, _POSSIBLE_FALSE_ALARMS = 1 / 3, 0.1


class Calibration(NamedTuple):
    """The thresholds that were chosen for each class."""

    thresholds: np.ndarray  # (C,)
    possible: np.ndarray  # (C,), the lower thresholds for "possible" detections in reports
    false_alarm_rate: float  # at `thresholds`, as the budget counts it


def choose_thresholds(
    evaluation: Evaluation, prior: np.ndarray, most_false_alarms: float | None = None
) -> Calibration:
    """The thresholds of the classes of `evaluation`. With little data they stay near `prior` (C,).

    Without `most_false_alarms`, they give a nearly best F1. With it, they give the best
    image-level recall at which no more than that share of the fire-free images has a detection.
    The fewer those images are, the closer the second result stays to the first.
    """
    thresholds = np.array([_f1_threshold(evaluation, *pair) for pair in enumerate(prior)])
    fire_free = _FireFreeImages(evaluation)
    # Nothing would speak for a class without a true box, and the others would take its budget.
    trust = fire_free.trust * [matches.truths > 0 for matches in evaluation.matches]
    if most_false_alarms is not None and trust.any():
        free = np.flatnonzero(trust).tolist()
        best = _best_within_budget(
            _BurningImages(evaluation), fire_free, most_false_alarms, thresholds, free
        )
        thresholds = (1 - trust) * thresholds + trust * best
    return Calibration(
        thresholds, _possible_thresholds(fire_free, thresholds), fire_free.rate(thresholds)
    )


def _f1_threshold(evaluation: Evaluation, label: int, prior: float) -> float:
    """The middle of the range with a nearly best smoothed F1 at IoU 0.5, shrunk towards `prior`."""
    matches = evaluation.matches[label]
    scores, hits = matches.scores[matches.counted[0]], matches.hits[0, matches.counted[0]]
    if not hits.any():
        return prior
    # Scores are binned, so that memory does not grow with their number.
    bins = np.searchsorted(_GRID, scores).clip(max=len(_GRID) - 1)
    right, reported = (
        np.bincount(chosen, minlength=len(_GRID)) @ _smoothly_above(_GRID)
        for chosen in (bins[hits], bins)
    )
    f1 = 2 * right / (reported + matches.truths)
    near_best = _GRID[f1 >= _NEAR_BEST * f1.max()]
    # The boxes of one image are not independent, so the images are counted.
    name = evaluation.dataset.classes[label]
    images = sum(
        label in sample.labels and sample.is_labelled_for(name)
        for sample in evaluation.dataset.samples
    )
    middle = (near_best[0] + near_best[-1]) / 2
    shrunk = (images * middle + _PRIOR_IMAGES * prior) / (images + _PRIOR_IMAGES)
    # A weak model may never reach the prior, and must still report something.
    usable = _GRID[f1 >= np.interp(images, _TO_REJECT_PRIOR, [0, _USABLE]) * f1.max()]
    return float(np.clip(shrunk, usable[0], usable[-1]))


class _FireFreeImages:
    """The highest score of each class in each image without a true box."""

    def __init__(self, evaluation: Evaluation) -> None:
        rows = np.flatnonzero(evaluation.fire_free)
        labels = range(len(evaluation.dataset.classes))
        candidates = [evaluation.scored_candidates[row] for row in rows]
        self.peaks = np.reshape(  # (N, C)
            [[_peak(found.scores[found.labels == c]) for c in labels] for found in candidates],
            (len(rows), len(labels)),
        )
        self.labelled = evaluation.labelled[rows]  # (N, C)
        by_source = _source_weights([evaluation.dataset.samples[row] for row in rows])
        # The budget must hold both over all images and with the sources counted about equally.
        self.weightings = np.ones(len(rows)) / max(1, len(rows)), by_source
        counts = np.log(self.labelled.sum(axis=0).clip(1))
        self.trust = np.interp(counts, np.log([_FEW_FIRE_FREE, _ENOUGH_FIRE_FREE]), [0, 1])  # (C,)

    def rate(self, thresholds: np.ndarray) -> float:
        alarms = (self.peaks >= thresholds).any(axis=1)
        return max(float(weights @ alarms) for weights in self.weightings)


class _BurningImages:
    """The highest score of each class that touches a true box, in each image that has one."""

    def __init__(self, evaluation: Evaluation) -> None:
        rows = np.flatnonzero(evaluation.burning)
        samples = [evaluation.dataset.samples[row] for row in rows]
        count = len(evaluation.dataset.classes)
        self.peaks, self.weights = np.full((len(rows), count), -1.0), _source_weights(samples)
        for peaks, row, sample in zip(self.peaks, rows, samples, strict=True):
            found = evaluation.scored_candidates[row]
            touching = intersections(found.boxes, sample.boxes).any(axis=1)
            np.maximum.at(peaks, found.labels[touching], found.scores[touching])
        self.missed = [1 - _smoothly_above(peaks) for peaks in self.peaks.T]  # C of (N, G)
        self.class_recalls = np.zeros((count, len(_GRID)))
        for label, missed in enumerate(self.missed):
            shown = np.array([label in sample.labels for sample in samples], bool)
            weights = self.weights * (shown & evaluation.labelled[rows, label])
            self.class_recalls[label] = weights @ (1 - missed) / (weights.sum() or 1)


def _best_within_budget(
    burning: _BurningImages,
    fire_free: _FireFreeImages,
    budget: float,
    start: np.ndarray,
    free: list[int],
) -> np.ndarray:
    """Tries every pair of thresholds for two classes; with more classes, for each pair in turn."""
    quiet = [(peaks[:, None] < _GRID).astype(float) for peaks in fire_free.peaks.T]
    # Smoke alone may find nearly every image, but flames must be reported as well. Among equal
    # results, the one nearest to `start` wins.
    merits = _CLASS_RECALL_WEIGHT * burning.class_recalls / len(start)
    merits -= _DISTANCE_WEIGHT * np.abs(_GRID - start[:, None])
    # A class that is not `free` keeps its threshold, and so its share of the budget.
    chosen = np.abs(_GRID - start[:, None]).argmin(axis=1)
    for index in range(len(_GRID)):
        chosen[free] = index
        if fire_free.rate(_GRID[chosen]) <= budget:
            break
    for group in 2 * list(combinations(free, 2)) if len(free) > 2 else [tuple(free)]:
        rates = np.max(
            [_share_alarming(quiet, weights, chosen, group) for weights in fire_free.weightings], 0
        )
        merit = _share_alarming(burning.missed, burning.weights, chosen, group)
        merit += sum(np.ix_(*merits[list(group)]))
        allowed = rates <= max(budget, rates.min()) + 1e-9
        best = np.where(allowed, merit, -np.inf).argmax()
        chosen[list(group)] = np.unravel_index(best, merit.shape)
    return _GRID[chosen]


def _share_alarming(
    silent: list[np.ndarray], weights: np.ndarray, chosen: np.ndarray, group: tuple[int, ...]
) -> np.ndarray:
    """The weighted share of images with a detection, (G,) or (G, G), as the thresholds of the one
    or two classes in `group` vary. `silent` has, for each class, the (N, G) chances of none."""
    total = weights.sum()
    for label in set(range(len(silent))) - set(group):
        weights = weights * silent[label][:, chosen[label]]
    first = weights * silent[group[0]].T
    return total - (first @ silent[group[1]] if group[1:] else first.sum(axis=1))


def _possible_thresholds(fire_free: _FireFreeImages, thresholds: np.ndarray) -> np.ndarray:
    """A third of each threshold's odds, or more if that would fill a report with false entries."""
    possible = with_odds(thresholds, _POSSIBLE_ODDS)
    for label in np.flatnonzero(fire_free.trust):
        peaks = fire_free.peaks[fire_free.labelled[:, label], label]
        excess = np.quantile(peaks, 1 - _POSSIBLE_FALSE_ALARMS) - possible[label]
        possible[label] += fire_free.trust[label] * max(0, excess)
    return np.minimum(possible, thresholds)


def _source_weights(samples: Sequence[Sample]) -> np.ndarray:
    """(N,) weights that sum to 1. All sources count about equally, except very small ones."""
    sizes = Counter(sample.source for sample in samples)
    weights = np.array([1 / (sizes[sample.source] + _SMALL_SOURCE) for sample in samples])
    return weights / (weights.sum() or 1)


def _smoothly_above(scores: np.ndarray) -> np.ndarray:
    """(N, G) `scores >= _GRID`, with a soft step in place of the hard one."""
    return 1 / (1 + np.exp((logit(_GRID) - logit(scores)[:, None]) / _SMOOTHING))


def _peak(scores: np.ndarray) -> float:
    return scores.max(initial=-1)  # below every threshold, even 0
