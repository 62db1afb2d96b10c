"""Loading the paths that a user gives as one data set, and validating it for training."""

import gc
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmfire.data.archives import DataSource, open_sources
from mmfire.data.dataset import ClassChanges, Dataset, Problem, combine, folded
from mmfire.data.duplicates import COPY_ACROSS_SPLITS, with_copies_marked
from mmfire.data.formats import read_labels, read_negatives, root_of
from mmfire.data.inspection import Inspector
from mmfire.data.manifest import read_entries
from mmfire.data.splits import Split
from mmfire.errors import DataError

if TYPE_CHECKING:
    from mmfire.data.source_list import ListedSource

_SHOWN_PER_KIND = 5

_TOLERATED_SHARE, _TOLERATED_COUNT = 0.1, 2


@contextmanager
def _rare_garbage_collection() -> Iterator[None]:
    """Python would spend a third of the time looking for cycles among the many boxes."""
    usual = gc.get_threshold()
    gc.set_threshold(200_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@_rare_garbage_collection()
def load_dataset(
    paths: Iterable[str | Path],
    negatives: Iterable[str | Path] = (),
    classes: ClassChanges | None = None,
    decode: bool = True,
) -> Dataset:
    """Read labelled data sets and source lists, and the folders of fire-free `negatives`.

    Faults of single images are listed in the result's `problems`. A data set that cannot be used
    at all raises DataError. Without `decode`, the images get no fingerprints.
    """
    given = [Path(path).expanduser() for path in paths]
    labelled = open_sources(path for path in given if not _is_source_list(path))
    sources = labelled + open_sources(negatives)
    datasets = [_read(source, source in labelled, decode) for source in sources]
    for listed in _listed_sources(given):
        (source,) = open_sources([listed.path])
        sources.append(source)
        datasets.append(_as_listed(_read(source, not listed.negatives, decode), listed))
    dataset = (classes or ClassChanges()).apply(with_copies_marked(combine(datasets)))
    return _named_as_given(dataset, sources)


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


def dataset_folders(paths: Sequence[Path]) -> list[Path]:
    """The user's folders that `load_dataset` would read images from for these paths."""
    paths = [*paths, *(source.path for source in _listed_sources(paths))]
    return [root_of(p) for p in paths if p.suffix.lower() != ".zip" and not _is_source_list(p)]


def _is_source_list(path: Path) -> bool:
    return path.suffix.lower() == ".toml"


def _listed_sources(paths: Sequence[Path]) -> Iterator["ListedSource"]:
    for file in filter(_is_source_list, paths):
        from mmfire.data.source_list import read_source_list  # pydantic is slow to import

        yield from read_source_list(file)


def _read(source: DataSource, labelled: bool, decode: bool) -> Dataset:
    with closing(Inspector(root_of(source.path), decode)) as inspector:
        if labelled:
            dataset = _with_cameras(read_labels(source.path, inspector))
            # A class without a single box was not looked for, whatever the list of names says.
            dataset = _with_fields(dataset, labelled=folded(dataset.classes) or None)
        else:
            dataset = read_negatives(source.path, inspector)
        dataset = inspector.verified(dataset)
    return _usable(_named_as_given(dataset, [source]), source.shown or source.path)


def _as_listed(dataset: Dataset, listed: "ListedSource") -> Dataset:
    others = tuple(problem for problem in dataset.problems if problem.kind != "no_class_names")
    try:
        names = listed.new_names(dataset.classes, numbered=others != dataset.problems)
        if names:
            dataset = ClassChanges(names).apply(replace(dataset, problems=others))
    except DataError as error:
        raise DataError(f"{listed.path}: {error}") from error
    if listed.labelled is not None:
        dataset = _with_fields(dataset, labelled=folded(listed.labelled))
        if dataset.classes and not folded(dataset.classes) & folded(listed.labelled):
            raise DataError(
                f"{listed.path} is said to label {', '.join(listed.labelled)}, but its boxes are "
                f"of {', '.join(dataset.classes)}; give their names in `classes`"
            )
    return _with_fields(dataset, role=listed.split, weight=listed.weight)


def _with_fields(dataset: Dataset, **fields: Any) -> Dataset:
    return replace(dataset, samples=tuple(replace(sample, **fields) for sample in dataset.samples))


def _named_as_given(dataset: Dataset, sources: list[DataSource]) -> Dataset:
    """Name each file by its place in the user's zip, and not by where that was unpacked."""
    problems = dataset.problems
    for old, new in ((str(s.path), str(s.shown)) for s in sources if s.shown):
        problems = tuple(
            replace(p, file=p.file.replace(old, new), message=p.message.replace(old, new))
            for p in problems
        )
    return replace(dataset, problems=problems)


def _with_cameras(dataset: Dataset) -> Dataset:
    """Read the data set's cameras.csv, if it has one, with the columns `file` and `camera`."""
    table = dataset.samples[0].source / "cameras.csv" if dataset.samples else None
    if not (table and table.is_file()):
        return dataset
    cameras = {entry.file.as_posix(): entry.text("camera") for entry in read_entries(table)}
    samples = []
    for sample in dataset.samples:
        if not (camera := cameras.get(sample.name) or cameras.get(sample.path.name)):
            raise DataError(f"{table} gives no camera for {sample.name}")
        samples.append(replace(sample, camera=camera.casefold()))
    return replace(dataset, samples=tuple(samples))


def _usable(dataset: Dataset, path: str | Path) -> Dataset:
    lost_labels = any(problem.kind in ("bad_labels", "no_image") for problem in dataset.problems)
    if not dataset.samples or (lost_labels and not dataset.classes):
        causes = "".join(f"\n  {line}" for line in describe_problems(dataset.problems))
        raise DataError(f"{path} has no usable {'boxes' if dataset.samples else 'images'}{causes}")
    return dataset


def split_problems(split: Split) -> list[Problem]:
    """Held-out images with a near-duplicate in another split, and sources that lack a class."""
    problems = [
        Problem(
            "near_duplicate_across_splits",
            str(sample.path),
            f"is held out from training, but looks like {other.path}",
        )
        for sample, other in split.near_duplicates.items()
    ]
    samples = split.train.samples + split.val.samples + split.test.samples
    for source, sample in {sample.source: sample for sample in samples}.items():
        lacking = [name for name in split.train.classes if not sample.is_labelled_for(name)]
        if lacking and not sample.role:
            message = f"does not label {', '.join(lacking)}, so that is ignored in its images"
            problems.append(Problem("class_not_in_source", str(source), message))
    return problems


def split_errors(dataset: Dataset, split: Split | None) -> list[str]:
    """The reasons, as sentences, why training on this data set should not start."""
    counts, errors = Counter(problem.kind for problem in dataset.problems), []
    lost = counts["bad_labels"] + counts["unreadable_image"]
    if _too_many(lost, len(dataset) + lost):
        errors.append(f"{lost} of {len(dataset) + lost} images or their labels cannot be read")
    unlabelled = counts["no_label_file"] + counts["unlabelled_folder"]
    if _too_many(min(counts["no_image"], unlabelled), len(dataset)):
        errors.append(
            f"{unlabelled} images have no label file, and {counts['no_image']} label files have no "
            "image. If their names differ, those fires are lost or learnt as background"
        )
    unread = counts["unlabelled_folder"] + counts["not_listed"]
    if counts["several_formats"] and _too_many(unread, len(dataset)):
        errors.append(
            f"the labels are in several formats, and {unread} images "
            "have no labels in the format that is read"
        )
    dropped = counts["outside_box"] + counts["empty_box"] + counts["bad_box"]
    if _too_many(dropped, dropped + sum(dataset.box_counts().values())):
        errors.append(f"{dropped} boxes are empty or lie outside their images")
    copies = counts[COPY_ACROSS_SPLITS]
    if split and "own" in split.methods and _too_many(copies, len(dataset)):
        errors.append(f"{copies} images are in more than one of the data set's own splits")
    return errors


def _too_many(count: int, total: int) -> bool:
    return count > max(_TOLERATED_COUNT, _TOLERATED_SHARE * total)
