"""One pass of a detector over photos and videos, and the files that it writes."""

import json
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from mmfire.errors import MmfireError
from mmfire.files import atomic_write
from mmfire.flight.files import plural, short_names
from mmfire.flight.ground import GroundFinder
from mmfire.flight.positions import Located, Locator
from mmfire.inference.detector import Detector
from mmfire.inference.drawing import picture_path
from mmfire.inference.result import FrameResult
from mmfire.inference.writers import LabelWriter, is_annotated_copy, save_annotated
from mmfire.media.files import absolute_path, is_video, list_sources

if TYPE_CHECKING:
    from mmfire.flight.summary import Flight

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outputs:
    """The files to write. `flight` has a path for any of "report", "geojson", "kml" and "gpx"."""

    json_lines: Path | None = None
    copies: Path | None = None  # a folder, for pictures with their boxes
    labels: Path | None = None
    label_format: str = "yolo"
    flight: dict[str, Path] = field(default_factory=dict)
    geojson_coverage: bool = False


class Listener(Protocol):
    """Follows a run, as the console does."""

    def add(self, located: Located) -> None:
        """Called with each frame."""

    def finish(self) -> None:
        """Called after the last frame."""


def list_inputs(sources: Sequence[Path]) -> dict[Path, Path]:
    """Each file of `sources` once, with its short name, except the copies that `--save` wrote."""
    found = list(dict.fromkeys(file for source in sources for file in list_sources(source)))
    files = [
        file
        for file in found
        if file in sources or not ("_boxes" in file.stem and is_annotated_copy(file))
    ]
    if copies := len(found) - len(files):
        logger.info("Left out %s that --save wrote earlier.", plural(copies, "file"))
    folders = [absolute_path(source if source.is_dir() else source.parent) for source in sources]
    return dict(zip(files, map(Path, short_names(map(absolute_path, files), folders)), strict=True))


class BatchInference:
    """Making one checks the sources and the outputs, so that a mistake shows before a model loads.

    `names` has the short name of each file, by the `source` that its results will have. The file
    `terrain` is not searched: it may lie among the photos, and would pass for temperatures.
    """

    def __init__(
        self, sources: Sequence[Path], outputs: Outputs, terrain: Path | None = None
    ) -> None:
        self.outputs, self.files = outputs, list_inputs(sources)
        if terrain:
            real = os.path.realpath(terrain)
            self.files = {f: name for f, name in self.files.items() if os.path.realpath(f) != real}
        if not self.files:
            raise MmfireError("the sources hold only saved copies or the terrain model")
        self.names = {str(file): name.as_posix() for file, name in self.files.items()}
        self._labels = outputs.labels and LabelWriter(
            outputs.labels, self.files, outputs.label_format
        )
        self._copies = _copy_paths(outputs.copies, self.files) if outputs.copies else {}

    def run(
        self,
        detector: Detector,
        listener: Listener,
        grounds: GroundFinder | None = None,
        fps: float | None = None,
        every_frame: bool = False,
    ) -> None:
        """Search all files, pass each frame's result to `listener`, and write the outputs."""
        locator = Locator(grounds, retimed=fps is not None, for_report=bool(self.outputs.flight))
        flight, json_lines = None, self.outputs.json_lines
        if self.outputs.flight:
            from mmfire.flight.summary import Flight  # slow to load

            flight = Flight(detector.card.fixed_view, with_mosaic="report" in self.outputs.flight)
        with atomic_write(json_lines, keep_part=True) if json_lines else nullcontext() as stream:
            for located in map(locator, self._results(detector, fps, every_frame)):
                if flight:
                    flight.add(located)
                if stream:
                    stream.write(f"{json.dumps(located.to_json())}\n".encode())
                listener.add(located)
        listener.finish()
        warnings = self._warnings(locator)
        for warning in warnings:
            logger.warning("%s", warning)
        if flight:
            self._write(flight, [*_assumptions(locator.grounds, flight, detector), *warnings])

    def _results(
        self, detector: Detector, fps: float | None, every_frame: bool
    ) -> Iterator[FrameResult]:
        results = detector.scan(
            list(self.files),
            fps=fps,
            keep_pixels=bool(self._copies or self._labels or self.outputs.flight),
            every_frame=every_frame or any(map(is_video, self._copies)),  # a copy needs all frames
        )
        if self._labels:
            results = self._labels.record(results, detector.classes)
        return save_annotated(results, self._copies) if self._copies else results

    def _warnings(self, locator: Locator) -> list[str]:
        warnings = []
        for problem, sources in locator.problems.items():
            first, *others = sources
            more = f" and {plural(len(others), 'other file')}" if others else ""
            warnings.append(f"Places are missing or rough in {self.names[first]}{more}: {problem}.")
        if (error := locator.grounds.largest_take_off_error) > 10:
            warnings.append(
                f"The elevation of the take-off point is known only to {error:.0f} m. "
                "Give --take-off LAT LON for more exact places."
            )
        return warnings

    def _write(self, flight: "Flight", notes: list[str]) -> None:
        from mmfire.flight import exports, report

        findings = exports.Findings(flight, notes, self.names)
        writers = {"report": report.write_page, "kml": exports.write_kml, "gpx": exports.write_gpx}
        for name, path in self.outputs.flight.items():
            if name == "geojson":
                exports.write_geojson(path, findings, self.outputs.geojson_coverage)
            else:
                writers[name](path, findings)
        placed = sum(entry.place is not None for entry in findings.fires)
        found = f"Fires found: {len(findings.fires)}"
        if findings.fires:
            found += f", of which {placed} with a place"
        if findings.possible:
            found += f". Possible sightings: {len(findings.possible)}"
        written = ", ".join(map(str, self.outputs.flight.values()))
        logger.info(
            "%s. Wrote %s", found if flight.files.checked else "Nothing could be checked", written
        )


def _assumptions(grounds: GroundFinder, flight: "Flight", detector: Detector) -> list[str]:
    """What a reader of the report must know about the model and the places."""
    notes = [f"The model looks only for {detector.card.sought}."]
    if detector.card.synthetic:
        notes.append("It was trained on synthetic data.")
    if flight.has_thermal:
        notes.append(f"In thermal photos, a hot spot is {detector.hot_spot_c:g} °C or hotter.")
    if not flight.has_places:
        return notes
    if terrain := grounds.terrain:
        unit = "feet" if terrain.in_feet else "metres"
        notes.append(f"Places follow the terrain in {terrain.path.name}, with heights in {unit}.")
    else:
        height = "the take-off height" if grounds.elevation is None else f"{grounds.elevation:g} m"
        notes.append(
            f"Places assume flat ground at {height}, unless a laser rangefinder or views from "
            "several directions gave its height. In hills, --dem gives more exact places."
        )
    return [*notes, "The error radius is meant to hold the fire at least 95 times in 100."]


def _copy_paths(folder: Path, names: dict[Path, Path]) -> dict[Path, Path]:
    """Where each file's copy goes. It replaces an earlier copy, but never any other file."""
    paths, taken = {}, set()
    for file, name in names.items():
        usual = picture_path(folder, name)
        numbered = (usual.with_stem(f"{usual.stem}_{number}") for number in count(2))
        for path in chain([usual], numbered):
            key = str(path).casefold()
            if key not in taken and (not os.path.lexists(path) or is_annotated_copy(path)):
                break
        paths[file] = path
        taken.add(key)
    return paths
