"""Whether a frame shows enough for "no smoke" to mean anything."""

import cv2
import numpy as np

from mmfire.smoke.regions import block_means

_NIGHT = 24  # of 255, for the median of the view
_BLANK = 1.5  # grey levels between a patch and its neighbours, for the most varied of them


def blindness(rgb: np.ndarray) -> str | None:
    """Why smoke could not be seen in this frame, if it could not."""
    patches = block_means(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), 8).astype(np.float32)
    patches = _without_bars(patches)
    if 2 * np.count_nonzero(patches < _NIGHT) > patches.size:
        return "too dark to see smoke"
    margin = len(patches) // 6 + 1  # where a clock or a camera's name is burnt in
    detail = cv2.absdiff(patches, cv2.blur(patches, (3, 3)))[margin:-margin, 1:-1]
    if np.count_nonzero(detail > _BLANK) < 0.005 * detail.size:
        return "the picture is blank; the lens may be covered"
    return None


def _without_bars(patches: np.ndarray) -> np.ndarray:
    """Black bars lie on two opposite sides, and leave at least a quarter of the frame."""
    rows, columns = _bar_width(patches.max(axis=1)), _bar_width(patches.max(axis=0))
    if rows > columns:
        return patches[rows:-rows]
    return patches[:, columns:-columns] if columns else patches


def _bar_width(brightest: np.ndarray) -> int:
    black = brightest < 2
    return min(int(black.argmin()), int(black[::-1].argmin()), 3 * len(black) // 8)
