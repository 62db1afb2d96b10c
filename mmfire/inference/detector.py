"""The Python interface: `Detector(file)(image)`."""

import logging
import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mmfire.boxes import clip
from mmfire.data.folders import is_video, list_sources
from mmfire.data.frames import UNTIMED_FPS, Frame
from mmfire.data.images import shrunk_size
from mmfire.data.recordings import group_recordings, read_recording
from mmfire.errors import MmfireError
from mmfire.inference.result import Detections, FrameResult
from mmfire.inference.stream import PathLike, Picture, Stream, as_pixels
from mmfire.model_file import ModelFile

if TYPE_CHECKING:
    from mmfire.smoke.camera import Camera

logger = logging.getLogger(__name__)


class Detector:
    """A trained model, ready to use.

    `threshold` is the lowest score reported; by default, the one chosen when it was trained.
    `device` and `precision` ("fp32" or "bf16") default to the fastest that the machine has.
    The smoke model always runs on a CPU.
    """

    def __init__(
        self,
        model: PathLike | ModelFile,
        *,
        threshold: float | None = None,
        device: str | None = None,
        precision: str = "auto",
    ) -> None:
        if not isinstance(model, ModelFile):
            model = ModelFile.load(Path(model).expanduser())
        self.card = model.card
        self.classes = tuple(self.card.classes)
        self.threshold = self.card.threshold if threshold is None else threshold
        if not 0 <= self.threshold <= 1:
            raise MmfireError(f"the threshold must be from 0 to 1, not {self.threshold}")
        # Each kind of model takes seconds to import what it needs, so only its own is imported.
        if self.card.needs_motion:
            from mmfire.smoke.camera import SmokeModel

            arrays = {name: np.asarray(array) for name, array in model.weights.items()}
            self.smoke = SmokeModel(self.card.config, arrays)
        else:
            from mmfire.inference.network import TorchNetwork

            self.network = TorchNetwork(model, device, precision)

    def __call__(self, image: Picture) -> Detections:
        """Find fires in an image file, a PIL image, or an (H, W, 3) uint8 array in RGB order."""
        return self.candidates(image).above(self.threshold)

    def candidates(self, image: Picture) -> Detections:
        """Like calling the detector, but with the boxes below the threshold too, best first."""
        if self.card.needs_motion:
            raise MmfireError(
                "the smoke model goes by motion, so it cannot judge a single picture: "
                "give Detector.scan a clip, or the frames to a Detector.stream()"
            )
        return self._candidates(Frame.of(as_pixels(image)))

    def stream(self, name: str = "") -> Stream:
        """For one camera: call it with each frame. Streams share nothing but the model."""
        if not self.card.needs_motion:
            return Stream(self._judge_still, name)
        from mmfire.smoke.camera import Camera

        return Stream(partial(self._judge_motion, Camera(self.smoke)), name)

    def scan(
        self,
        source: PathLike | Iterable[PathLike],
        *,
        fps: float | None = None,
        keep_pixels: bool = False,
    ) -> Iterator[FrameResult]:
        """A result for each frame of a file, of several files, or of all those below a folder.

        What cannot be judged gets a result that says so, and the rest is processed. To the smoke
        model, and to any model if their `fps` is given, the images of a folder are one recording.
        """
        if fps is not None and not 0 < fps < math.inf:
            raise MmfireError(f"frames a second must be above 0, not {fps}")
        if isinstance(source, str | os.PathLike):
            source = list_sources(Path(source))
        files = list(map(Path, source))
        in_sequence = self.card.needs_motion or fps is not None
        for recording in group_recordings(files) if in_sequence else _in_their_order(files):
            results = self.stream().play(read_recording(recording, fps), keep_pixels)
            if is_video(recording[0]) or fps:
                yield from results
            elif not in_sequence:
                yield from (replace(result, frame=0) for result in results)
            else:
                notice = "%s: taken as %d frames a second; if they are not, give their fps"
                logger.warning(notice, recording[0].parent, UNTIMED_FPS)
                yield from results

    def _candidates(self, frame: Frame) -> Detections:
        seen = shrunk_size(*frame.size, self.card.frame_size)
        boxes, scores, labels = self.network(frame.pixels(seen))
        boxes = clip(boxes * np.tile(np.divide(frame.size, seen), 2), *frame.size)
        found = Detections(boxes, scores.astype(float), labels, self.classes)
        return found.select(np.argsort(-scores, kind="stable"))

    def _judge_still(self, frame: Frame) -> FrameResult:
        found = self._candidates(frame).above(self.threshold)
        return FrameResult(frame.source, "ok", found, frame.number, frame.time)

    def _judge_motion(self, camera: "Camera", frame: Frame) -> FrameResult:
        verdict = camera(frame, self.threshold)
        labels = np.zeros(len(verdict.scores), np.int64)
        found = Detections(verdict.boxes, verdict.scores, labels, self.classes)
        reason = verdict.reason and f"{frame.source}: {verdict.reason}".removeprefix(": ")
        return FrameResult(frame.source, verdict.status, found, frame.number, frame.time, reason)


def _in_their_order(files: list[Path]) -> list[list[Path]]:
    """Each video by itself, and the photos between videos together, to be read ahead."""
    return [list(own) for _, own in groupby(files, lambda file: is_video(file) and file)]
