"""Near-duplicate images: those whose 16x16 grey thumbnails correlate strongly."""

from collections.abc import Iterator

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

# On 586 tower images grouped by camera, the lowest value tried that joins no two cameras.
NEAR_DUPLICATE = 0.93
THUMBNAIL_SOURCE_SIDE = 128
_ROWS_AT_ONCE = 256  # bounds memory where every frame resembles every other


def fingerprint(pixels: np.ndarray) -> np.ndarray:
    """A unit vector; the dot product of two is the correlation of their pictures."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    thumbnail = cv2.resize(grey, (16, 16), interpolation=cv2.INTER_AREA).astype(np.float32).ravel()
    thumbnail -= thumbnail.mean()
    return thumbnail / max(float(np.linalg.norm(thumbnail)), 1e-6)


def has_twin(fingerprints: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each fingerprint, whether any of `others` is its near-duplicate."""
    found = np.zeros(len(fingerprints), bool)
    for start, alike in _compare(fingerprints, others):
        found[start : start + len(alike)] = alike.any(axis=1)
    return found


def duplicate_groups(fingerprints: np.ndarray) -> np.ndarray:
    """A group number for each image; a chain of near-duplicates is one group."""
    count = len(fingerprints)
    groups = np.arange(count)
    for start, alike in _compare(fingerprints, fingerprints):
        own = groups[start : start + len(alike)]
        rows, columns = np.nonzero(alike & (own[:, None] != groups))
        links = coo_array((np.ones(len(rows), bool), (own[rows], groups[columns])), (count, count))
        groups = connected_components(links, directed=False)[1][groups]
    return groups


def _compare(first: np.ndarray, second: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    for start in range(0, len(first), _ROWS_AT_ONCE):
        yield start, first[start : start + _ROWS_AT_ONCE] @ second.T >= NEAR_DUPLICATE
