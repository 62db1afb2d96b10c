"""How a camera moved between two frames."""

from dataclasses import dataclass

import cv2
import numpy as np

from mmfire.media.frames import Frame
from mmfire.media.images import shrink, shrunk_size

_THUMBNAIL_SIDE = 320
_GRID = 16, 12  # one point is followed in each cell, so that no part of the view outvotes the rest
_TOLERANCE = 1.0  # pixels of a thumbnail
_LEAST_POINTS = 12
_LEAST_CONTRAST = 2.0  # grey levels; less is taken for noise, and is not amplified
_MOST_SWAY = 0.02  # of the frame's side; a mast in the wind stays within this
_LEAST_STILL = 0.35  # the share of points that must stay in place if clouds move the rest
_SAME, _UNRELATED = 0.6, 0.15  # correlations of two thumbnails
_TEXTURED = 25  # the deviation of a thumbnail that has something to follow
_SETTLING, _REFERENCE_AGE = 4, 10  # seconds
_UNIT_SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32)


@dataclass(frozen=True, eq=False)
class CameraMotion:
    """Where the first of two views lies in the second.

    `homography` is (3, 3). It maps x and y of the first view to the second, both as shares of the
    frame's width and height. `still` is the share of the points that stayed in place, of those
    followed in the lower half of the view, where the ground is.
    """

    homography: np.ndarray
    still: float

    @property
    def shift(self) -> float:
        """The furthest that a corner of the view moved, as a share of the frame's side."""
        return float(np.abs(self._corners - _UNIT_SQUARE).max())

    @property
    def shared(self) -> float:
        """How much the two views have in common, from 0 to 1, as a share of the wider one."""
        common, _ = cv2.intersectConvexConvex(self._corners, _UNIT_SQUARE)
        return float(np.clip(common / max(1, cv2.contourArea(self._corners)), 0, 1))

    @property
    def _corners(self) -> np.ndarray:
        return cv2.perspectiveTransform(_UNIT_SQUARE[None], self.homography)[0]


def thumbnail(picture: Frame | np.ndarray) -> np.ndarray:
    """A frame, or RGB or grey uint8 pixels, as the small grey picture that `camera_motion` takes.

    Its local contrast is evened out, so that haze and a change of light matter little.
    """
    if isinstance(picture, Frame):
        picture = picture.pixels(shrunk_size(*picture.size, _THUMBNAIL_SIDE))
    grey = shrink(picture, _THUMBNAIL_SIDE)
    grey = (cv2.cvtColor(grey, cv2.COLOR_RGB2GRAY) if grey.ndim == 3 else grey).astype(np.float32)
    detail = grey - cv2.blur(grey, (21, 21))
    contrast = cv2.blur(np.abs(detail), (21, 21)) + _LEAST_CONTRAST
    return (128 + 48 * detail / contrast).clip(0, 255).astype(np.uint8)


def camera_motion(first: np.ndarray, second: np.ndarray) -> CameraMotion | None:
    """The shift, turn and zoom between two thumbnails.

    None means that they could not be matched: the views differ, or one shows too little.
    """
    if first.shape != second.shape or min(first.shape) < 2 * max(_GRID):
        return None
    points = _corner_points(first)
    if len(points) < _LEAST_POINTS:
        return None
    motion, support = _fit(first, second, points, np.zeros(2, np.float32))
    # Optical flow follows only short moves without a first guess.
    if support < len(points) / 3 and not (motion and motion.still > 0.5):
        guess, _ = cv2.phaseCorrelate(first.astype("f") - 128, second.astype("f") - 128)
        guessed, guessed_support = _fit(first, second, points, np.array(guess, np.float32))
        if guessed_support > support:
            return guessed
    return motion


class ViewMonitor:
    """Notices that a camera which should be fixed pans, zooms or flies."""

    def __init__(self) -> None:
        self._reference: np.ndarray | None = None
        self._taken_at = self._moved_at = -np.inf

    def is_moving(self, view: np.ndarray, time: float) -> bool:
        """Take the next thumbnail, and say whether the view has moved in the last few seconds."""
        moved = self._reference is not None and _has_moved(self._reference, view)
        if moved:
            self._moved_at = time
        if moved or abs(time - self._taken_at) >= _REFERENCE_AGE:
            self._reference, self._taken_at = view, time
        return abs(time - self._moved_at) < _SETTLING


def _has_moved(first: np.ndarray, second: np.ndarray) -> bool:
    if first.shape != second.shape or min(first.std(), second.std()) < _TEXTURED:
        return False
    likeness = np.corrcoef(first[::2, ::2].ravel(), second[::2, ::2].ravel())[0, 1]
    if likeness > _SAME:  # the usual case, at a small part of the cost
        return False
    motion = camera_motion(first, second)
    if motion is None:
        return bool(likeness < _UNRELATED)
    return motion.shift > _MOST_SWAY and motion.still < _LEAST_STILL


def _corner_points(grey: np.ndarray) -> np.ndarray:
    """(N, 2): the best corner of each cell, but not at the top and bottom, where text is."""
    columns, rows = _GRID
    margin = len(grey) // 12
    height, width = (len(grey) - 2 * margin) // rows, grey.shape[1] // columns
    strength = cv2.cornerMinEigenVal(grey, 5)[margin : margin + rows * height, : columns * width]
    cells = strength.reshape(rows, height, columns, width).swapaxes(1, 2).reshape(rows, columns, -1)
    y, x = np.divmod(cells.argmax(axis=2), width)
    points = np.dstack([x + width * np.arange(columns), y + height * np.arange(rows)[:, None]])
    return np.add(points[cells.max(axis=2) > 1e-3], [0, margin]).astype(np.float32)


def _fit(
    first: np.ndarray, second: np.ndarray, points: np.ndarray, guess: np.ndarray
) -> tuple[CameraMotion | None, int]:
    """The motion that most points agree on, and their number."""
    moved = _follow(first, second, points, guess)
    returned = _follow(second, first, moved, -guess)
    followed = np.abs(returned - points).max(axis=1) < _TOLERANCE
    points, moved = points[followed], moved[followed]
    if len(points) < _LEAST_POINTS:
        return None, 0
    is_low = points[:, 1] > len(first) / 2
    is_still = np.abs(moved - points).max(axis=1) < _TOLERANCE
    still = float(np.count_nonzero(is_still & is_low) / max(is_low.sum(), _LEAST_POINTS))
    if still > 0.5 and is_still.sum() >= _LEAST_POINTS:  # drifting clouds must not outvote it
        points, moved = points[is_still], moved[is_still]
    matrix, inliers = cv2.estimateAffinePartial2D(points, moved, ransacReprojThreshold=_TOLERANCE)
    if matrix is None or inliers.sum() < _LEAST_POINTS:
        return None, 0
    scale = _to_pixels((first.shape[1], first.shape[0]))
    homography = np.linalg.inv(scale) @ np.vstack([matrix, [0, 0, 1]]) @ scale
    return CameraMotion(homography, still), int(inliers.sum())


def _follow(
    first: np.ndarray, second: np.ndarray, points: np.ndarray, guess: np.ndarray
) -> np.ndarray:
    """Where each point went. One that was lost is put far outside the picture."""
    moved, found, _ = cv2.calcOpticalFlowPyrLK(
        first, second, points, points + guess, winSize=(15, 15), flags=cv2.OPTFLOW_USE_INITIAL_FLOW
    )
    return np.where(found.astype(bool), moved.reshape(-1, 2), np.float32(-1e4))


def _to_pixels(size: tuple[int, int]) -> np.ndarray:
    """OpenCV counts from the centre of the first pixel, and shares count from its corner."""
    return np.array([[size[0], 0, -0.5], [0, size[1], -0.5], [0, 0, 1]])
