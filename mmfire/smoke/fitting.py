"""From the footage of one frame-rate mode to a tuned SVM and its threshold."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone

from mmfire.data.clips import clip_weight
from mmfire.data.splits import assign_scene_folds, too_few_scenes
from mmfire.errors import TrainingError
from mmfire.smoke.classifier import Tuning, tune
from mmfire.smoke.features import TOTAL, Features, Histograms
from mmfire.smoke.optimisers import OPTIMISERS
from mmfire.smoke.predictor import MOST_BLOCKS, Scorer, ScoreSmoother, in_units, scorer_arrays
from mmfire.smoke.samples import Example, Footage, Mining, example_pools
from mmfire.smoke.settings import SmokeSettings

logger = logging.getLogger(__name__)

Peaks = dict[bool, list[float]]  # each frame's highest smoothed margin, by whether it shows smoke
_THRESHOLDS = np.linspace(-0.8, 2.5, 166)  # all above the margin of a still view, which is -1
_SOFT, _SHARP = 0.15, 1e-6
_LEAST_RECOGNITION = 0.25  # on held-out scenes; with less, the model would hardly ever alert
_NO_GENERALISATION = (
    "The model does not find the smoke in scenes that it was not trained on, so its threshold is "
    "chosen on the training clips. Expect false alerts on other views, and add scenes if you can."
)


@dataclass(frozen=True)
class Recipe:
    """How a smoke model is trained: the `train_cfg` of its config."""

    blocks: int = 1000  # half of each class, and as many from each scene
    folds: int = 4  # by scene, for tuning and for the threshold
    false_alert_cost: float = 1.0  # relative to a missed frame
    disturb: bool = False  # augment the clips with shake and exposure jumps
    distant: bool = False  # augment the clips by making them fainter and slower
    bagging: bool = False  # average the folds' SVMs instead of fitting one on all scenes
    tuning: Tuning = field(default_factory=Tuning)
    mining: Mining | None = None

    def __post_init__(self) -> None:
        if self.tuning.optimiser not in OPTIMISERS:
            raise ValueError(f"the optimiser must be one of {', '.join(OPTIMISERS)}")
        if self.folds < 2 or min(self.tuning.population, self.tuning.iterations) < 1:
            raise ValueError("tuning needs 2 folds, a population and an iteration")
        most = MOST_BLOCKS // (self.folds if self.bagging else 1)
        if not 20 <= self.blocks <= most:
            raise ValueError(f"blocks must be from 20 to {most}")

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "Recipe":
        """Check a `train_cfg`. Raises TrainingError if it is invalid."""
        try:
            mining = config.get("mining")
            nested = {
                "tuning": Tuning(**config.get("tuning", {})),
                "mining": None if mining is None else Mining(**mining),
            }
            return cls(**{**config, **nested})
        except (TypeError, ValueError) as error:
            raise TrainingError(f"train_cfg is wrong: {error}") from error


class _Svm(NamedTuple):
    weights: dict[Example, float]  # of its support vectors
    intercept: float


def fit(
    footage: Sequence[Footage], settings: SmokeSettings, recipe: Recipe, seed: int
) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Tune and fit the SVM, and choose its threshold on held-out scenes.

    Returns the arrays for the model file, and a note of what was chosen.
    """
    pools = example_pools(footage, seed)
    smoky, clear = pools.scenes(True), pools.scenes(False)
    if problem := too_few_scenes(smoky, clear):
        raise TrainingError(f"counting only scenes in which something moves, {problem}")
    # In this order the scenes of each class are adjacent, so both remain when a fold is left out.
    classes = {scene: (scene not in smoky, scene in clear) for scene in smoky | clear}
    fold_of = assign_scene_folds(classes, recipe.folds, seed)
    examples = pools.draw(recipe.blocks, seed)
    features = pools.features(examples)
    units = _cue_units(features)
    X, splits = _matrix(features, units)
    folds = np.array([fold_of[example.scene] for example in examples])
    kinds = list(settings.kinds.values())
    classifier, search = tune(X, _labels(examples), folds, kinds, splits, recipe.tuning, seed)
    kernels = list(classifier.kernels or ())

    def arrays(svm: _Svm) -> dict[str, np.ndarray]:
        weights = np.array([*svm.weights.values()])
        return scorer_arrays(pools.features(svm.weights), weights, svm.intercept, kernels, units)

    def trained(drawn: list[Example]) -> _Svm:
        svc = clone(classifier).fit(_matrix(pools.features(drawn), units)[0], _labels(drawn)).svc_
        support = (drawn[row] for row in svc.support_)
        return _Svm(dict(zip(support, svc.dual_coef_[0], strict=True)), svc.intercept_[0])

    def train(without_fold: int | None) -> _Svm:
        kept = pools.of_scenes({scene for scene, fold in fold_of.items() if fold != without_fold})
        svm = trained(kept.draw(recipe.blocks, seed))
        if recipe.mining:
            guide = recipe.mining, Scorer(settings, arrays(svm))
            svm = trained(kept.draw(recipe.blocks, seed, guide))
        return svm

    svms = {fold: train(fold) for fold in set(fold_of.values())}
    scorers = {fold: Scorer(settings, arrays(svm)) for fold, svm in svms.items()}
    final = arrays(_mean(list(svms.values())) if recipe.bagging else train(None))
    held_out = [peaks(item, settings, scorers[fold_of.get(item.clip.scene, 0)]) for item in footage]
    threshold = best_threshold(held_out, recipe.false_alert_cost)
    if too_strict := rates_at(threshold, held_out)["recognition"] < _LEAST_RECOGNITION:
        logger.warning(_NO_GENERALISATION)
        scorer = Scorer(settings, final)
        in_training = [peaks(item, settings, scorer) for item in footage]
        threshold = best_threshold(in_training, recipe.false_alert_cost)
    note = {
        "C": classifier.C,
        "kernels": [kernel._asdict() for kernel in kernels],
        "evaluations": search.evaluations,
        "block_error": search.value,
        "level_chosen_on": "training scenes" if too_strict else "held-out scenes",
        **rates_at(threshold, held_out),
    }
    return final | {"level": np.array(threshold)}, note


def peaks(footage: Footage, settings: SmokeSettings, scorer: Scorer) -> Peaks:
    """The highest smoothed margin in each frame of the footage, once smoothing has built up."""
    found = defaultdict(list)
    for burst in footage.bursts:
        smoother = ScoreSmoother(settings, scorer)
        for number, frame in enumerate(burst):
            peak = smoother.add(frame.blocks, frame.features).max()
            if number >= min(settings.persistence // 2, len(burst) - 1):
                found[frame.has_smoke].append(float(peak))
    return found


def best_threshold(clips: Sequence[Peaks], cost: float) -> float:
    """The threshold with the best recognition minus `cost` times the false alert rate.

    The rates use a soft step, so that the threshold falls in the middle of a gap.
    """
    found, false = (_alerts(clips, smoke, _THRESHOLDS, _SOFT) for smoke in (True, False))
    return float(_THRESHOLDS[np.argmax(found - cost * false)])


def rates_at(threshold: float, clips: Sequence[Peaks]) -> dict[str, float]:
    """Recognition and the false alert rate at this threshold, averaged over the clips."""
    found, false = (_alerts(clips, smoke, np.array([threshold]), _SHARP) for smoke in (True, False))
    return {"recognition": found.item(), "false_alarm_rate": false.item()}


def _alerts(
    clips: Sequence[Peaks], smoke: bool, thresholds: np.ndarray, softness: float
) -> np.ndarray:
    frames = [np.array(clip[smoke])[:, None] for clip in clips if smoke in clip]
    if not frames:
        raise TrainingError("the footage with smoke, or without, is too short to validate on")
    rates = [expit((values - thresholds) / softness).mean(axis=0) for values in frames]
    return np.average(rates, axis=0, weights=[clip_weight(len(values)) for values in frames])


def _mean(svms: Sequence[_Svm]) -> _Svm:
    """They share their kernels, so the mean of their margins is that of one SVM."""
    weights: dict[Example, float] = defaultdict(float)
    for svm in svms:
        for example, weight in svm.weights.items():
            weights[example] += weight / len(svms)
    return _Svm(dict(sorted(weights.items())), fmean(svm.intercept for svm in svms))


def _labels(examples: Sequence[Example]) -> np.ndarray:
    return np.array([example.is_smoke for example in examples])


def _cue_units(features: Features) -> np.ndarray:
    cues = features.get("cues")
    return cues.std(axis=0).clip(0.02) if isinstance(cues, np.ndarray) else np.ones(0, np.float32)


def _matrix(features: Features, units: np.ndarray) -> tuple[sparse.csr_array, list[int]]:
    """All features side by side, and the columns at which they meet."""
    matrices = [
        sparse.csr_array((x.counts / TOTAL, x.bins, x.starts), (len(x), x.width), copy=True)
        if isinstance(x, Histograms)
        else sparse.csr_array(x)
        for x in in_units(features, units).values()
    ]
    splits = np.cumsum([matrix.shape[1] for matrix in matrices])[:-1].tolist()
    return sparse.hstack(matrices, format="csr"), splits
