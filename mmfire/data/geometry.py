"""The working scale and the crop size that suit a data set's boxes."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from mmfire.boxes import areas, sides
from mmfire.data.dataset import Dataset

MEDIAN_BOX_PIXELS = 22
_FRAME_SIZES = (640, 4096)
_CROP_SIZES = (192, 512)
_STEP = 64


def choose_frame_size(dataset: Dataset) -> int:
    """The longer side at which the median box of the source with the smallest ones is well seen."""
    shares: dict[Path, list[float]] = defaultdict(list)
    for sample in dataset.samples:
        shares[sample.source] += (np.sqrt(areas(sample.boxes)) / sample.long_side).tolist()
    smallest = min(float(np.median(values)) for values in shares.values() if values)
    wanted = _STEP * round(float(np.clip(MEDIAN_BOX_PIXELS / smallest, *_FRAME_SIZES)) / _STEP)
    return min(wanted, max(sample.long_side for sample in dataset.samples if len(sample.boxes)))


def choose_crop_size(dataset: Dataset, frame_size: int) -> int:
    """A side that holds all but the largest few boxes whole."""
    longest = np.concatenate(
        [
            sides(sample.boxes).max(axis=1) * min(1, frame_size / sample.long_side)
            for sample in dataset.samples
        ]
    )
    wanted = np.clip(1.1 * np.percentile(longest, 97), *_CROP_SIZES)
    return _STEP * int(np.ceil(wanted / _STEP))
