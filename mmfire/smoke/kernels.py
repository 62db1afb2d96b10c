"""One kernel for each feature, summed. Training and detection both use these."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

KINDS = ("rbf", "sigmoid")


@dataclass(frozen=True)
class Pairs:
    """All that a kernel needs to know of two sets of vectors, whatever its parameters."""

    dots: np.ndarray
    row_squares: np.ndarray
    column_squares: np.ndarray

    @cached_property
    def squared_distances(self) -> np.ndarray:
        distances = -2 * self.dots
        distances += self.row_squares[:, None]
        distances += self.column_squares
        return distances


class Kernel(NamedTuple):
    """weight x exp(-gamma |a - b|²), or weight x tanh(gamma a·b - offset)."""

    kind: str = "rbf"
    gamma: float = 1.0
    offset: float = 0.0
    weight: float = 1.0

    def of(self, pairs: Pairs) -> np.ndarray:
        if self.kind == "rbf":
            return self.weight * np.exp(-self.gamma * pairs.squared_distances)
        return self.weight * np.tanh(self.gamma * pairs.dots - self.offset)


def kernel_sum(kernels: Iterable[Kernel], pairs: Iterable[Pairs]) -> np.ndarray:
    total, *others = (kernel.of(own) for kernel, own in zip(kernels, pairs, strict=True))
    for values in others:
        total += values
    return total
