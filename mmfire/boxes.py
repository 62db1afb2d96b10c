"""Boxes and their scores in NumPy. A box is x1, y1, x2, y2 in pixels, and its width is x2 - x1."""

import numpy as np


def sides(boxes: np.ndarray) -> np.ndarray:
    """The (N, 2) widths and heights of (N, 4) boxes."""
    return boxes[:, 2:] - boxes[:, :2]


def areas(boxes: np.ndarray) -> np.ndarray:
    """The (N,) areas of (N, 4) boxes."""
    return sides(boxes).prod(axis=1)


def clip(boxes: np.ndarray, width: float, height: float) -> np.ndarray:
    """The (N, 4) boxes, cut to an image of this size."""
    return boxes.clip(0, np.array([width, height, width, height], boxes.dtype))


def intersections(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The (N, M) area that each of (N, 4) boxes shares with each of (M, 4) boxes."""
    top_left = np.maximum(first[:, None, :2], second[None, :, :2])
    bottom_right = np.minimum(first[:, None, 2:], second[None, :, 2:])
    return (bottom_right - top_left).clip(0).prod(axis=2)


def ious(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The (N, M) intersection over union of (N, 4) and (M, 4) boxes; 0 if both are empty."""
    shared = intersections(first, second)
    union = areas(first)[:, None] + areas(second)[None] - shared
    return np.divide(shared, union, out=np.zeros_like(shared), where=union > 0)


def logit(scores: np.ndarray, eps: float = 1e-6) -> np.ndarray:
    """The logarithm of the odds of each score. Scores are first clipped to [eps, 1 - eps]."""
    scores = scores.clip(eps, 1 - eps)
    return np.log(scores / (1 - scores))


def soft_nms(
    boxes: np.ndarray,
    scores: np.ndarray,
    method: str,
    iou_threshold: float,
    sigma: float,
    min_score: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Soft-NMS (Bodla et al., 2017) on (N, 4) boxes with (N,) scores.

    Returns the indices that are kept, best first, and their decayed scores.
    `linear` and `naive` act from `iou_threshold` upwards. `gaussian` ignores it and decays every
    overlapping box, as mmcv's compiled op does.
    """
    waiting, scores = np.arange(len(boxes)), scores.copy()
    kept = []
    while len(waiting):
        position = scores[waiting].argmax()
        best, waiting = waiting[position], np.delete(waiting, position)
        kept.append(best)
        overlap = ious(boxes[best, None], boxes[waiting])[0]
        if method == "gaussian":
            scores[waiting] *= np.exp(-(overlap**2) / sigma)
        else:
            decayed = 1 - overlap if method == "linear" else 0
            scores[waiting] *= np.where(overlap >= iou_threshold, decayed, 1)
        waiting = waiting[scores[waiting] >= min_score]
    return np.array(kept, np.int64), scores[kept]
