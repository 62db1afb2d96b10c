"""Choosing the frames of a video that are worth searching, by how far the camera has moved."""

from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from mmfire.media.frames import Frame, SkippedFrame, UnreadFrame
from mmfire.media.motion import camera_motion, thumbnail

# Seconds between sampled frames. Fire changes under a hovering camera too. The longest gap is a
# little over two seconds, since most cameras put their key frames one or two seconds apart.
SHORTEST_GAP, _LONGEST_GAP = 0.24, 2.1
_TIME_LAPSE = 0.55  # seconds for each frame, above which no frame is skipped
_LEAST_OVERLAP = 0.8  # so each piece of ground is in five sampled frames


class _View(NamedTuple):
    frame: Frame
    thumbnail: np.ndarray

    def reaches(self, later: "_View") -> bool:
        """Whether the frames between the two can be skipped."""
        first, second = self.frame, later.frame
        soon = gap_is_short(second.seconds - first.seconds, second.number - first.number)
        return soon and overlap_is_enough(self.thumbnail, later.thumbnail)


def gap_is_short(seconds: float, frames: int) -> bool:
    """Whether two frames that are this far apart may be the only ones sampled."""
    return 0 <= seconds <= min(_LONGEST_GAP, _TIME_LAPSE * frames)


def overlap_is_enough(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two thumbnails are known to show mostly the same ground."""
    motion = camera_motion(first, second)
    return motion is not None and motion.shared >= _LEAST_OVERLAP


def sample_frames(
    frames: Iterable[Frame | SkippedFrame | UnreadFrame],
) -> Iterator[Frame | SkippedFrame | UnreadFrame]:
    """The same sequence, with a SkippedFrame in the place of each frame that is not needed.

    The first and the last frame are kept. Between them, a frame is kept when the next candidate
    would be too late, or would overlap too little with the last frame that was kept.
    """
    kept: _View | None = None
    candidate: _View | None = None
    waiting: list[SkippedFrame | UnreadFrame] = []  # those after the candidate
    for frame, following in pairwise(chain(frames, [None])):
        assert frame is not None
        if not isinstance(frame, Frame):
            waiting.append(frame)
            continue
        is_last = not isinstance(following, Frame | SkippedFrame)
        latest = candidate or kept
        if latest and not is_last and 0 <= frame.seconds - latest.frame.seconds < SHORTEST_GAP:
            waiting.append(_skipped(frame))
            continue
        view = _View(frame, thumbnail(frame))
        reached = kept is not None and kept.reaches(view)
        if candidate and reached:
            yield _skipped(candidate.frame)
        elif candidate:
            yield candidate.frame
            kept, reached = candidate, candidate.reaches(view)
        yield from waiting
        waiting, candidate = [], view
        if not reached:
            yield frame
            kept, candidate = view, None
    if candidate:
        yield candidate.frame
    yield from waiting


def _skipped(frame: Frame) -> SkippedFrame:
    return SkippedFrame(frame.source, frame.number, frame.time)
