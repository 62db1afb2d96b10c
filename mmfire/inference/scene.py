"""The scene detector's jobs: large objects in the whole frame, and close-ups of small ones.

Every `Instances` here is sorted by score, and its boxes are in the coordinates of `pixels`.
The numbers were chosen on the validation part of the bundled model's sources.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from mmfire.boxes import areas, intersections, ious, sides
from mmfire.inference.backend import Backend, Instances
from mmfire.inference.tiling import with_odds
from mmfire.media.frames import Size
from mmfire.media.images import resized, size_in_patches

_CLOSE_UP, _CLOSE_UP_BOX, _MOST_ZOOM = 98, 28, 2.5
_PLUME_CLOSE_UP, _PLUME_CONTEXT = 224, 2.2  # pixels; times the plume's longer side
_LEAST_PLUME_WINDOW, _LARGEST_PLUME = 1 / 6, 0.3  # of the frame's longer side
_LEAST_PLUME_SCORE, _MOST_PLUMES = 0.15, 3
_CLOSE_UP_WEIGHT, _SMALL_BOX_WEIGHT = 0.8, 2  # in a mean with a box of the whole view
_MATCH, _INSIDE = 0.3, 0.85  # shares of the smaller box
_SAME_PLUME, _SAME = 0.1, 0.4  # IoU
_NO_AND_FULL_SUPPORT = 0.05, 0.4  # scores in the whole view
_CLEAR = 0.7  # the score of a flame in the whole view that needs no close-up
_LEAST_BESIDE_CLEAR = 0.5  # the score of a small box that is worth one in such a frame
_UNSEEN = 0.02  # the score of a box for which the close-up shows nothing


@dataclass(frozen=True)
class SceneSettings:
    """`test_cfg.scene` of a model's config."""

    patches: int  # the whole frame is shown as about this many
    least_score: float  # a small box that scores less is not worth a close-up
    most_close_ups: int  # of small boxes, for one frame
    lone_odds: float  # multiplies the odds of a small box that the whole view does not support


def whole_view(pixels: np.ndarray, patches: int) -> np.ndarray:
    """(H, W, 3) pixels, shrunk or enlarged to about so many whole patches."""
    return _scaled(pixels, size_in_patches(pixels.shape[1], pixels.shape[0], patches))


def combine(
    small: Instances,
    large: Instances,
    is_plume: np.ndarray,
    pixels: np.ndarray,
    backend: Backend,
    settings: SceneSettings,
) -> Instances:
    """One list from the small detector's boxes and those of the whole view, best first.

    `is_plume` has a flag for each class. Close-ups take most of the time. If the whole view shows
    a clear flame, the frame raises an alarm in any case, and they only check likely further flames.
    """
    clear = large.select((large.scores >= _CLEAR) & ~is_plume[large.labels])
    if len(clear.scores):
        small = small.select(small.scores >= _LEAST_BESIDE_CLEAR)
    else:
        large = _refine_plumes(large, is_plume, pixels, backend)
    small = small.select(small.scores >= settings.least_score)
    # Each small box gets the geometric mean of its score and the scene detector's score for it.
    checks = _support(small, clear)
    unconfirmed = np.flatnonzero(checks == 0)
    checks[unconfirmed] = _close_up_scores(small.select(unconfirmed), pixels, backend, settings)
    return _fuse(small._replace(scores=np.sqrt(small.scores * checks)), large, settings)


def _close_up_scores(
    found: Instances, pixels: np.ndarray, backend: Backend, settings: SceneSettings
) -> list[float]:
    """The scene detector's score for each small box."""
    checked = found.boxes[: settings.most_close_ups]
    windows = _CLOSE_UP * np.maximum(sides(checked).max(axis=1) / _CLOSE_UP_BOX, 1 / _MOST_ZOOM)
    close_ups, scores = _close_ups(checked, windows, _CLOSE_UP, pixels, backend), []
    for box, label, seen in zip(checked, found.labels, close_ups, strict=False):
        matching = (_shares(box[None], seen.boxes)[0] >= _MATCH) & (seen.labels == label)
        scores.append(seen.scores[matching].max(initial=_UNSEEN))
    # The others are mostly more of the same: flames of one front, or lamps of one town.
    return scores + [np.median(scores or [_UNSEEN])] * (len(found.boxes) - len(scores))


def _refine_plumes(
    found: Instances, is_plume: np.ndarray, pixels: np.ndarray, backend: Backend
) -> Instances:
    """Look again at the best small plumes, which cover only a few patches of the whole view.

    A plume gets the mean of its two scores.
    """
    boxes, scores, labels = (values.copy() for values in found)
    lengths, frame = sides(boxes).max(axis=1), max(pixels.shape[:2])
    chosen = is_plume[labels] & (scores >= _LEAST_PLUME_SCORE) & (lengths < _LARGEST_PLUME * frame)
    chosen = np.flatnonzero(chosen)[:_MOST_PLUMES]
    windows = np.maximum(_PLUME_CONTEXT * lengths[chosen], _LEAST_PLUME_WINDOW * frame)
    close_ups = _close_ups(boxes[chosen], windows, _PLUME_CLOSE_UP, pixels, backend)
    for index, seen in zip(chosen, close_ups, strict=True):
        overlaps = ious(boxes[index, None], seen.boxes)[0]
        seen = seen.select((overlaps > _SAME_PLUME) & (seen.labels == labels[index]))
        scores[index] = (scores[index] + seen.scores.max(initial=_UNSEEN)) / 2
        if len(seen.boxes):
            boxes[index] += _CLOSE_UP_WEIGHT * (seen.boxes[0] - boxes[index])
    return Instances(boxes, scores, labels)


def _fuse(small: Instances, large: Instances, settings: SceneSettings) -> Instances:
    """The verified small boxes and the scene detector's boxes as one list, best first.

    Nearly all false small boxes lie where the whole view shows neither fire nor smoke, so their
    scores are lowered there. Two boxes of one object become their mean. Of two nested boxes of
    one class, the better one stays.
    """
    odds = np.interp(_support(small, large), _NO_AND_FULL_SUPPORT, [settings.lone_odds, 1])
    small = Instances(small.boxes.copy(), with_odds(small.scores, odds), small.labels)
    overlaps = ious(small.boxes, large.boxes) * (small.labels[:, None] == large.labels)
    single = np.ones(len(large.scores), bool)
    for index in np.argsort(-small.scores, kind="stable"):
        if (overlap := overlaps[index] * single).max(initial=0) >= _SAME:
            single[other := overlap.argmax()] = False
            scores = np.array([small.scores[index], large.scores[other]])
            pair = [small.boxes[index], large.boxes[other]]
            small.boxes[index] = np.average(pair, axis=0, weights=scores * [_SMALL_BOX_WEIGHT, 1])
            small.scores[index] = scores.mean()
    found = Instances(*map(np.concatenate, zip(small, large.select(single), strict=True)))
    found = found.select(np.argsort(-found.scores, kind="stable"))
    nested = (_shares(found.boxes, found.boxes) > _INSIDE) & (found.labels[:, None] == found.labels)
    kept = np.zeros(len(nested), bool)
    for index, others in enumerate(nested):
        kept[index] = not (others & kept).any()
    return found.select(kept)


def _close_ups(
    boxes: np.ndarray, windows: np.ndarray, side: int, pixels: np.ndarray, backend: Backend
) -> list[Instances]:
    """What is found in a square of `windows` pixels round each box, shown at `side` pixels."""
    size = np.array(pixels.shape[1::-1])
    windows = windows.round().clip(1, size.min()).astype(int)[:, None]
    origins = ((boxes[:, :2] + boxes[:, 2:] - windows) / 2).clip(0, size - windows).astype(int)
    squares = np.hstack([origins, origins + windows]).tolist()
    seen = backend.find([_scaled(pixels[y1:y2, x1:x2], (side, side)) for x1, y1, x2, y2 in squares])
    return [
        found._replace(boxes=found.boxes * window / side + np.tile(origin, 2))
        for found, window, origin in zip(seen, windows, origins, strict=True)
    ]


def _support(small: Instances, large: Instances) -> np.ndarray:
    """For each small box, the best score of a large box that touches it, or 0."""
    return ((intersections(small.boxes, large.boxes) > 0) * large.scores).max(1, initial=0)


def _shares(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(N, M): how much of the smaller box of each pair lies in the other."""
    smaller = np.minimum(areas(first)[:, None], areas(second))
    return intersections(first, second) / smaller.clip(1e-9)


def _scaled(pixels: np.ndarray, size: Size) -> np.ndarray:
    if size[0] > pixels.shape[1]:
        return cv2.resize(pixels, size, interpolation=cv2.INTER_LINEAR)
    return resized(pixels, size)
