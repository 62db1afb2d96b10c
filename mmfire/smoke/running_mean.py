"""A mean over the recent past that needs no history."""

import numpy as np


class RunningMean:
    """The plain mean until `memory` values have come, then an exponential one."""

    def __init__(self, memory: int) -> None:
        self.memory, self.count = memory, 0
        self.value = np.zeros(0)

    def add(self, value: np.ndarray) -> np.ndarray:
        self.count += 1
        share = 1 / min(self.count, self.memory)
        self.value = value if share == 1 else self.value + share * (value - self.value)
        return self.value
