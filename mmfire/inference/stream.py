"""The frames of one camera or recording, in order."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

from mmfire.errors import MmfireError, UnsupportedImageError
from mmfire.inference.result import FrameResult, Status
from mmfire.media.frames import Frame, SkippedFrame, UnreadFrame
from mmfire.media.images import upright_rgb
from mmfire.media.recordings import read_photo

PathLike = str | os.PathLike[str]
Picture = PathLike | Image.Image | np.ndarray


class Stream:
    """Keeps what a model remembers of one view. `Detector.stream` makes one for each camera."""

    def __init__(
        self, judge: Callable[[Frame], FrameResult], name: str, classes: tuple[str, ...] = ()
    ) -> None:
        self.judge, self.name, self.classes, self.count = judge, name, classes, 0

    def __call__(self, image: Picture, time: float | None = None) -> FrameResult:
        """The next frame, with its time in seconds if that is known."""
        frame = replace(as_frame(image), source=self.name, number=self.count, time=time)
        self.count += 1
        return self.judge(frame)

    def play(
        self, frames: Iterable[Frame | UnreadFrame], keep_pixels: bool
    ) -> Iterator[FrameResult]:
        """A whole recording. If it ends before any frame is judged, its last result says so."""
        return refuse_if_too_short(self._result(frame, keep_pixels) for frame in frames)

    def _result(self, frame: Frame | UnreadFrame, keep_pixels: bool) -> FrameResult:
        if isinstance(frame, UnreadFrame):
            return unread_result(frame, self.classes)
        result = self.judge(frame)
        return replace(result, pixels=frame.pixels(frame.size)) if keep_pixels else result


def refuse_if_too_short(results: Iterable[FrameResult]) -> Iterator[FrameResult]:
    """Make the last result "unsupported" if a recording ends while the model is warming up."""
    held, judged = None, False
    for result in results:
        if held:
            yield held
        judged |= result.status != "warming_up" and result.size is not None
        held = result if result.status == "warming_up" and not judged else None
        if not held:
            yield result
    if held:
        count = f"{held.frame + 1} frames" if held.frame else "a single picture"
        yield held.unsupported(f"too short; this model needs motion, and got {count}")


def unread_result(frame: UnreadFrame | SkippedFrame, classes: tuple[str, ...]) -> FrameResult:
    """The result for a frame that the model did not see."""
    if isinstance(frame, SkippedFrame):
        return FrameResult(
            frame.source, "skipped", frame=frame.number, time=frame.time, looks_for=classes
        )
    unsupported = isinstance(frame.error, UnsupportedImageError)
    status: Status = "unsupported" if unsupported else "unreadable"
    return FrameResult(
        frame.source, status, frame=frame.number, reason=str(frame.error), looks_for=classes
    )


def as_frame(image: Picture) -> Frame:
    """A user's picture as a frame. A file that is not one readable picture raises MmfireError."""
    if isinstance(image, Image.Image):
        return Frame.of(upright_rgb(image))
    if isinstance(image, str | os.PathLike):
        if Path(image).is_dir():
            raise MmfireError(f"{image} is a folder; use Detector.scan for a result per image")
        first, *others = islice(read_photo(Path(image), lazy=True), 2)
        if isinstance(first, UnreadFrame):
            raise first.error
        if others:
            raise MmfireError(f"{image} has several pages; use Detector.scan for a result per page")
        return first
    if not isinstance(image, np.ndarray):
        raise TypeError(
            f"expected a path, a PIL image or a NumPy array, not {type(image).__name__}"
        )
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3 or not image.size:
        raise ValueError(
            f"expected an (H, W, 3) uint8 array in RGB order, not {image.shape} {image.dtype}"
        )
    return Frame.of(image)
