"""Whether a frame shows enough for "no smoke" to mean anything."""

import cv2
import numpy as np

from mmfire.smoke.regions import block_means

_NIGHT = 24  # of 255, for the median of the view
_BLANK = 1.5  # grey levels between a patch and its neighbours, for the most varied of them


def blindness(rgb: np.ndarray) -> str | None:
    """Why smoke could not be seen in this frame, if it could not."""
    patches = block_means(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), 8).astype(np.float32)
    if 2 * np.count_nonzero(patches < _NIGHT) > patches.size:
        return "too dark to see smoke"
    detail = cv2.absdiff(patches, cv2.blur(patches, (3, 3)))[1:-1, 1:-1]
    if np.count_nonzero(detail > _BLANK) < 0.005 * detail.size:
        return "the picture is blank; the lens may be covered"
    return None
