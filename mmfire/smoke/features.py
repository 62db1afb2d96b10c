"""The features of a set of blocks, by name: sparse for VLBP, dense for the others."""

from collections.abc import Sequence

import numpy as np

from mmfire.smoke.histograms import Histograms

Features = dict[str, Histograms | np.ndarray]


def take(features: Features, rows: np.ndarray) -> Features:
    return {name: values[rows] for name, values in features.items()}


def join(sets: Sequence[Features]) -> Features:
    def joined(parts: list) -> Histograms | np.ndarray:
        return Histograms.join(parts) if isinstance(parts[0], Histograms) else np.concatenate(parts)

    return {name: joined([one[name] for one in sets]) for name in sets[0]}


def count(features: Features) -> int:
    return len(next(iter(features.values())))
