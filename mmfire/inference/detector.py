"""The Python interface: `Detector(file)(image)`."""

import logging
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from itertools import groupby, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmfire import bundled
from mmfire.errors import MmfireError, UnreadableImageError, UnsupportedImageError
from mmfire.inference.hot_spots import DEFAULT_HOT_SPOT_C, find_hot_spots
from mmfire.inference.loading import load_predictor
from mmfire.inference.predictor import RunOptions
from mmfire.inference.result import Detections, FrameResult
from mmfire.inference.status import StatusRule
from mmfire.inference.stream import (
    PathLike,
    Picture,
    Stream,
    as_frame,
    refuse_if_too_short,
    unread_result,
)
from mmfire.media.files import is_video, list_sources
from mmfire.media.frames import UNTIMED_FPS, Frame, SkippedFrame, UnreadFrame
from mmfire.media.recordings import group_recordings, read_photo, read_recording, sample_video
from mmfire.model_file import ModelFile
from mmfire.parallel import read_ahead

logger = logging.getLogger(__name__)

_AnyFrame = Frame | SkippedFrame | UnreadFrame


class _Prepared(NamedTuple):
    frame: Frame
    model_input: Any  # what the predictor's `prepare` made of it
    pixels: np.ndarray | None  # for the result to keep


class Detector:
    """A trained model, ready to use: a .pth, .onnx or .xml file, or "compact" or "smoke".

    `threshold` is the lowest score reported: a number for all classes, or a mapping such as
    `{"smoke": 0.4}` for some. By default, each class has the one chosen when it was trained.
    `search` is "quick", "exhaustive" or "shrink", and `detail` the finest view of a frame, as a
    share of its size; by default, the finest that the model was trained on.
    `device`, `runtime` and `precision` default to the fastest that the machine has.
    An option that the model cannot honour is an error.

    Whatever the model, a radiometric photo is searched for hot spots of `hot_spot_c` degrees
    Celsius or more.
    """

    def __init__(
        self,
        model: PathLike | ModelFile = bundled.DEFAULT,
        *,
        threshold: float | Mapping[str, float] | None = None,
        search: str = "quick",
        detail: float | None = None,
        device: str | None = None,
        runtime: str = "auto",
        precision: str = "auto",
        hot_spot_c: float | None = None,
    ) -> None:
        self.hot_spot_c = DEFAULT_HOT_SPOT_C if hot_spot_c is None else hot_spot_c
        if not math.isfinite(self.hot_spot_c):
            raise MmfireError(f"the limit for hot spots must be a temperature, not {hot_spot_c}")
        source = model if isinstance(model, ModelFile) else bundled.model_path(model)
        options = RunOptions(search, detail, device, runtime, precision)
        self.predictor = load_predictor(source, options)
        self.card = self.predictor.card
        self.classes = tuple(self.card.classes)
        self.class_thresholds = self.card.class_thresholds
        self.class_possible_thresholds = self.card.class_possible_thresholds
        if threshold is not None:
            self.threshold = threshold

    @property
    def threshold(self) -> float:
        """The lowest threshold of any class. Set a number for all, or a mapping for some."""
        return float(self.class_thresholds.min())

    @threshold.setter
    def threshold(self, threshold: float | Mapping[str, float]) -> None:
        if not isinstance(threshold, Mapping):
            threshold = dict.fromkeys(self.classes, threshold)
        names, values = [name.casefold() for name in self.classes], self.class_thresholds.copy()
        for name, value in threshold.items():
            if str(name).casefold() not in names:
                raise MmfireError(
                    f"a threshold is given for {name!r}, but the model's classes are "
                    + ", ".join(self.classes)
                )
            if not 0 <= value <= 1:
                raise MmfireError(f"the threshold must be from 0 to 1, not {value}")
            values[names.index(name.casefold())] = value
        self.class_thresholds = values

    @property
    def thresholds(self) -> dict[str, float]:
        """The threshold of each class, by name."""
        return dict(zip(self.classes, self.class_thresholds.tolist(), strict=True))

    @property
    def possible_thresholds(self) -> dict[str, float]:
        """The score from which a report lists each class as possible, by name."""
        lowest = np.minimum(self.class_possible_thresholds, self.class_thresholds)
        return dict(zip(self.classes, lowest.tolist(), strict=True))

    def __call__(self, image: Picture) -> Detections:
        """Find fires in an image file, a PIL image, or an (H, W, 3) uint8 array in RGB order.

        An empty result means that the picture was checked. One that cannot be checked, such as a
        blank one, raises UnsupportedImageError, which is a kind of MmfireError.
        """
        ((_, result),) = self._judge_stills([image])
        if result.status != "ok":
            raise UnsupportedImageError(result.reason)
        return result.detections

    def candidates(self, image: Picture) -> Detections:
        """All of the model's boxes, also those below the thresholds, best first.

        This is for scoring, so a poor picture raises no error. See the result's `status`.
        """
        return next(self.candidates_of([image]))

    def candidates_of(self, images: Iterable[Picture]) -> Iterator[Detections]:
        """The `candidates` of each of many unrelated pictures, in batches if the model has them."""
        remaining = iter(images)
        size = 1 if self.card.fixed_view else self.predictor.batch_size  # they share no state
        while batch := list(islice(remaining, size)):
            for candidates, result in self._judge_stills(batch):
                yield replace(candidates, reason=result.reason)

    def stream(self, name: str = "") -> Stream:
        """For one camera: call it with each frame. Streams share nothing but the model."""
        state, rule = self.predictor.new_state(), StatusRule(self.card)

        def judge(frame: Frame) -> FrameResult:
            return self._judge([self._prepare(frame)], state, rule)[0][1]

        return Stream(judge, name, self.classes)

    def scan(
        self,
        source: PathLike | Iterable[PathLike],
        *,
        fps: float | None = None,
        keep_pixels: bool = False,
        every_frame: bool = True,
    ) -> Iterator[FrameResult]:
        """A result for each frame of a file, of several files, or of all those below a folder.

        What cannot be judged gets a result that says so, and the rest is processed. The images of a
        folder are one recording if their `fps` is given, or if the model is for fixed cameras.

        Without `every_frame`, only as many frames of a video are searched as its movement calls
        for, and the others are "skipped". A model for fixed cameras always gets every frame.
        """
        if fps is not None and not 0 < fps < math.inf:
            raise MmfireError(f"frames a second must be above 0, not {fps}")
        if isinstance(source, str | os.PathLike):
            source = list_sources(Path(source))
        files = list(map(Path, source))
        fixed = self.card.fixed_view
        for recording in group_recordings(files) if fixed or fps else _in_their_order(files):
            first = recording[0]
            frames: Iterable[_AnyFrame]
            if is_video(first) and not (every_frame or fixed):
                frames = sample_video(first, fps)
            elif is_video(first) or fixed or fps:
                frames = read_recording(recording, fps, dated=fixed)
            else:
                frames = (page for file in recording for page in read_photo(file, lazy=True))
            results = self._play(frames, keep_pixels)
            if fixed:
                results = _noting_lack_of_times(refuse_if_too_short(results), first)
            yield from results

    def _judge_stills(self, images: list[Picture]) -> list[tuple[Detections, FrameResult]]:
        frames = list(map(as_frame, images))
        if not self.card.judges_stills and any(frame.temperatures is None for frame in frames):
            raise MmfireError(
                "this model finds smoke by its motion, so it cannot judge a single picture: "
                "give Detector.scan a clip, or the frames to a Detector.stream()"
            )
        state, rule = self.predictor.new_state(), StatusRule(self.card)
        return self._judge(list(map(self._prepare, frames)), state, rule)

    def _play(self, frames: Iterable[_AnyFrame], keep_pixels: bool) -> Iterator[FrameResult]:
        """While the model works, another thread reads and prepares the next frames."""

        def batches() -> Iterator[list[_Prepared | FrameResult]]:
            batch, for_model = [], 0
            for frame in frames:
                batch.append(self._prepare_or_report(frame, keep_pixels))
                for_model += isinstance(batch[-1], _Prepared)
                if for_model == self.predictor.batch_size:
                    yield batch
                    batch, for_model = [], 0
            yield batch

        state, rule = self.predictor.new_state(), StatusRule(self.card)
        for batch in read_ahead(batches()):
            ready = [item for item in batch if isinstance(item, _Prepared)]
            judged = iter(self._judge(ready, state, rule))
            yield from (next(judged)[1] if isinstance(item, _Prepared) else item for item in batch)

    def _prepare_or_report(self, frame: _AnyFrame, keep_pixels: bool) -> _Prepared | FrameResult:
        if not isinstance(frame, Frame):
            return unread_result(frame, self.classes)
        try:
            return self._prepare(frame, keep_pixels)
        except UnreadableImageError as error:  # a JPEG is decoded only now
            return unread_result(UnreadFrame(frame.source, frame.number, error), self.classes)

    def _prepare(self, frame: Frame, keep_pixels: bool = False) -> _Prepared:
        frame = replace(frame, pixels=cache(frame.pixels))  # a size may be asked for twice
        pixels = frame.pixels(frame.size) if keep_pixels else None
        is_radiometric = frame.temperatures is not None
        return _Prepared(frame, None if is_radiometric else self.predictor.prepare(frame), pixels)

    def _judge(
        self, batch: list[_Prepared], state: Any, rule: StatusRule
    ) -> list[tuple[Detections, FrameResult]]:
        """The candidates and the result of each of the next frames of a stream."""
        inputs = [item.model_input for item in batch if item.frame.temperatures is None]
        predictions = iter(
            self.predictor.predict(inputs, state, self.class_thresholds) if inputs else ()
        )
        judged = []
        for frame, _, pixels in batch:
            result = FrameResult(
                frame.source, frame=frame.number, time=frame.time, size=frame.size, pixels=pixels
            )
            if frame.temperatures is None:
                prediction = next(predictions)
                found = Detections(*prediction.instances, self.classes)
                result = rule(self._with_boxes(result, found), frame, prediction)
            else:
                found = find_hot_spots(frame.temperatures, frame.size, self.hot_spot_c)
                result = replace(result, detections=found, looks_for=found.classes)
            judged.append((found, result))
        return judged

    def _with_boxes(self, result: FrameResult, candidates: Detections) -> FrameResult:
        reported = candidates.reaches(self.class_thresholds)
        return replace(
            result,
            detections=candidates.select(reported),
            possible=candidates.select(~reported).above(self.class_possible_thresholds),
            looks_for=self.classes,
        )


def _noting_lack_of_times(results: Iterable[FrameResult], first: Path) -> Iterator[FrameResult]:
    for result in results:
        if result.frame == 1 and result.time is None and result.status != "unreadable":
            notice = "%s has no times; taken as %d frames a second. If it is not, give its fps"
            logger.warning(notice, first if is_video(first) else first.parent, UNTIMED_FPS)
        yield result


def _in_their_order(files: list[Path]) -> list[list[Path]]:
    """Each video by itself, and the photos between videos together, to be read ahead."""
    return [list(group) for _, group in groupby(files, lambda file: is_video(file) and file)]
