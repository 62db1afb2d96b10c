"""Choosing C and the kernels' parameters by their error on scenes left out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.svm import SVC

from mmfire.smoke.classifier import KernelSumSVC, pairs_by_part
from mmfire.smoke.kernels import Kernel, Pairs, kernel_sum
from mmfire.smoke.optimisers import Problem, Search, minimise

# Gamma's bounds are for a feature whose typical squared distance, or dot product, is 1.
BOUNDS = {"C": (0.03, 30), "gamma": (0.03, 10), "offset": (0.01, 3), "weight": (0.01, 1)}


@dataclass(frozen=True)
class Tuning:
    """With `weights`, the kernels' shares of the sum are searched too; the paper's are equal."""

    optimiser: str = "GMFOA"
    population: int = 10
    iterations: int = 10
    weights: bool = False


def tune(
    X: Any,
    is_smoke: np.ndarray,
    folds: np.ndarray,
    kinds: Sequence[str],
    splits: Sequence[int],
    tuning: Tuning,
    seed: int = 0,
) -> tuple[KernelSumSVC, Search]:
    """An unfitted classifier. `folds` numbers the fold of each row: keep a scene's rows in one."""
    pairs = pairs_by_part(X, X, splits)  # once: a trial only applies its kernels to these
    searched = [
        ["gamma"] + ["offset"] * (kind == "sigmoid") + ["weight"] * tuning.weights for kind in kinds
    ]
    scales = [_typical(kind, own) for kind, own in zip(kinds, pairs, strict=True)]

    def classifier(point: np.ndarray) -> KernelSumSVC:
        values, kernels = iter(point.tolist()), []
        for kind, names, scale in zip(kinds, searched, scales, strict=True):
            kernel = Kernel(kind, **{name: next(values) for name in names})
            kernels.append(kernel._replace(gamma=kernel.gamma / scale))
        return KernelSumSVC(kernels, splits, C=next(values))

    def errors(points: np.ndarray) -> np.ndarray:
        trials = map(classifier, points)
        return np.array(
            [_error(kernel_sum(one.kernels or (), pairs), one.C, is_smoke, folds) for one in trials]
        )

    low, high = np.array([BOUNDS[name] for names in [*searched, ["C"]] for name in names]).T
    problem = Problem(errors, low, high, log=True)
    search = minimise(problem, tuning.optimiser, tuning.population, tuning.iterations, seed)
    return classifier(search.best), search


def _typical(kind: str, pairs: Pairs) -> float:
    return float(np.mean(pairs.squared_distances if kind == "rbf" else pairs.row_squares)) or 1.0


def _error(gram: np.ndarray, C: float, is_smoke: np.ndarray, folds: np.ndarray) -> float:
    """The mean of the two classes' error rates."""
    wrong = np.zeros(len(is_smoke), bool)
    with config_context(assume_finite=True, skip_parameter_validation=True):
        for fold in np.unique(folds):
            held = folds == fold
            columns = gram.compress(~held, axis=1)
            svc = SVC(C=C, kernel="precomputed").fit(columns[~held], is_smoke[~held])
            wrong[held] = svc.predict(columns[held]) != is_smoke[held]
    return float(wrong[is_smoke].mean() + wrong[~is_smoke].mean()) / 2
