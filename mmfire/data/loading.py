"""From the paths that a user gives to one data set in which every image is known to decode."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from mmfire.data.dataset import Dataset, Problem, Sample, combine
from mmfire.data.formats import read_labels, read_negatives
from mmfire.data.formats.builder import image_problem
from mmfire.data.images import read_image
from mmfire.data.manifest import read_entries
from mmfire.data.parallel import parallel_map
from mmfire.data.similarity import THUMBNAIL_SOURCE_SIDE, fingerprint
from mmfire.errors import DataError, UnreadableImageError, UnsupportedImageError

_SHOWN_PER_KIND = 5


def load_dataset(paths: Iterable[str | Path], negatives: Iterable[str | Path] = ()) -> Dataset:
    """Read labelled sets and folders of fire-free images. What is wrong ends up in `problems`."""
    datasets = [_usable(_verified(_with_cameras(read_labels(Path(path)))), path) for path in paths]
    datasets += [_usable(_verified(read_negatives(Path(path))), path) for path in negatives]
    return combine(datasets)


def describe_problems(problems: Sequence[Problem]) -> list[str]:
    """A line for each of the first few problems of each kind, then a count of the rest."""
    counts: Counter[str] = Counter()
    lines = []
    for problem in problems:
        counts[problem.kind] += 1
        if counts[problem.kind] <= _SHOWN_PER_KIND:
            lines.append(str(problem))
    return lines + [
        f"... and {count - _SHOWN_PER_KIND} more of the kind {kind}"
        for kind, count in counts.items()
        if count > _SHOWN_PER_KIND
    ]


def _with_cameras(dataset: Dataset) -> Dataset:
    """From a cameras.csv in the data set's folder, with the columns file and camera."""
    table = dataset.sources[0] / "cameras.csv" if dataset.samples else None
    if not (table and table.is_file()):
        return dataset
    cameras = {entry.file.as_posix(): entry.text("camera") for entry in read_entries(table)}
    samples = []
    for sample in dataset.samples:
        if not (camera := cameras.get(sample.name) or cameras.get(sample.path.name)):
            raise DataError(f"{table} gives no camera for {sample.name}")
        samples.append(replace(sample, camera=camera))
    return replace(dataset, samples=tuple(samples))


def _usable(dataset: Dataset, path: str | Path) -> Dataset:
    lost_labels = any(problem.kind in ("bad_labels", "no_image") for problem in dataset.problems)
    if not dataset.samples or (lost_labels and not dataset.classes):
        causes = "".join(f"\n  {line}" for line in describe_problems(dataset.problems))
        raise DataError(f"{path} has no usable {'boxes' if dataset.samples else 'images'}{causes}")
    return dataset


def _verified(dataset: Dataset) -> Dataset:
    outcomes = list(parallel_map(_fingerprinted, dataset.samples))
    return Dataset(
        dataset.classes,
        tuple(outcome for outcome in outcomes if isinstance(outcome, Sample)),
        dataset.problems + tuple(outcome for outcome in outcomes if isinstance(outcome, Problem)),
    )


def _fingerprinted(sample: Sample) -> Sample | Problem:
    try:
        pixels = read_image(sample.path, THUMBNAIL_SOURCE_SIDE)
    except (UnreadableImageError, UnsupportedImageError) as error:
        return image_problem(sample.path, error)
    return replace(sample, fingerprint=fingerprint(pixels))
