"""Splitting images and clips for training, validation and testing, with no view on two sides.

Neighbouring frames and the images of one camera look alike. They are grouped into blocks, and a
block is never divided between two splits. Clips are grouped by their scene in the same way.
"""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mmfire.data.clips import Clip
from mmfire.data.dataset import SPLITS, Dataset, Sample
from mmfire.data.duplicates import (
    SIDE,
    duplicate_groups,
    mirrored,
    nearest_duplicates,
    without_horizon,
)
from mmfire.errors import DataError

METHODS = ("auto", "blocked", "random")
DEFAULT_FOLDS = 5
PAPER_TEST_SHARE = 0.15
_BLOCKS_PER_SOURCE = 20
_ROBOFLOW_ENDING = re.compile(r"\.rf\.[0-9A-Za-z]{20,}\.\w+$")

Samples = list[Sample]

_FEWEST_SCENES = 2  # of each class: tuning learns from one and validates on another


@dataclass(frozen=True)
class SplitSettings:
    """How to split. `auto` takes the data's own split if it has one, and `blocked` otherwise.

    With `folds`, fold number `fold` is the test split. Without it, `blocked` tests on the first of
    five folds and `random` on the paper's 15%. `val` is the validation share of all images.
    """

    method: str = "auto"
    seed: int = 0
    folds: int | None = None
    fold: int = 0
    val: float = 0.15

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise DataError(f"split method {self.method!r} is not one of {', '.join(METHODS)}")
        if self.folds is not None and self.folds < 2:
            raise DataError(f"a split needs at least 2 folds, not {self.folds}")
        if not 0 <= self.fold < (self.folds or 1):
            raise DataError(
                f"there is no fold {self.fold}: `fold` counts from 0 and must be less than `folds`"
            )
        if not 0 <= self.val <= 0.5:
            raise DataError(f"the validation share must be from 0 to 0.5, not {self.val}")


@dataclass(frozen=True)
class Split:
    """The training, validation and test images of a data set, and how they were chosen."""

    train: Dataset
    val: Dataset
    test: Dataset
    settings: SplitSettings
    methods: tuple[str, ...]  # the method that was used for each source
    set_aside: int  # images left out because they are near-duplicates of held-out ones
    near_duplicates: dict[Sample, Sample]  # a held-out image -> a similar image in another split

    def summary(self) -> dict[str, Any]:
        """The settings and the numbers of images, as a run's record stores them."""
        return {
            **asdict(self.settings),
            "method": "+".join(dict.fromkeys(self.methods)),
            "images": {name: len(getattr(self, name)) for name in SPLITS},
            "set_aside": self.set_aside,
            "near_duplicates_across": len(self.near_duplicates),
        }

    def names(self) -> dict[str, list[str]]:
        """The names of the images in each split, as "source/name"."""
        return {
            name: [f"{sample.source.name}/{sample.name}" for sample in getattr(self, name).samples]
            for name in SPLITS
        }


def describe_split(summary: dict[str, Any]) -> str:
    """One line of text for a `Split.summary()`."""
    counts = ", ".join(f"{count} {name}" for name, count in summary["images"].items())
    fold = f", fold {summary['fold']} of {summary['folds']}" if summary["folds"] else ""
    aside = f", {summary['set_aside']} set aside as near-duplicates" if summary["set_aside"] else ""
    return (
        f"Split ({summary['method']}{fold}, seed {summary['seed']}): {counts}{aside}; "
        f"{summary['near_duplicates_across']} held-out images have a near-duplicate "
        "in another split"
    )


def split_dataset(dataset: Dataset, settings: SplitSettings) -> Split:
    """Split each source separately, so that every split holds some images of each source."""
    sources = _by_source(dataset.samples)
    methods, divided = zip(*(_split_source(source, settings) for source in sources), strict=True)
    chosen = [set(_flatten(lists)) for lists in zip(*divided, strict=True)]
    train, val, test = ([s for s in dataset.samples if s in members] for members in chosen)
    similar: dict[Sample, Sample] = {}
    if sources[1:]:
        test, _ = _purge_across_sources(test, [])
        val, similar_to_val = _purge_across_sources(val, test)
        train, similar = _purge_across_sources(train, val + test)
        similar |= similar_to_val
    kept = {*train, *val, *test}
    similar |= {
        sample: other
        for source_train, source_val, source_test in divided
        for held_out, rest in ((source_test, source_train + source_val), (source_val, source_train))
        for sample, other in _near_duplicates(held_out, rest).items()
        if sample in kept and other in kept
    }
    return Split(
        Dataset(dataset.classes, tuple(train)),
        Dataset(dataset.classes, tuple(val)),
        Dataset(dataset.classes, tuple(test)),
        settings,
        methods,
        set_aside=len(dataset) - len(kept),
        near_duplicates=similar,
    )


def neighbour_blocks(dataset: Dataset) -> dict[Path, int]:
    """The number of each image's block, which is the unit that `blocked` keeps together."""
    blocks = [block for source in _by_source(dataset.samples) for block in _make_blocks(source)]
    return {sample.path: number for number, block in enumerate(blocks) for sample in block}


def assign_folds(
    counts: np.ndarray, priorities: Sequence[Any], folds: int, rng: np.random.Generator
) -> list[list[int]]:
    """Assign G groups, such as blocks of images or scenes, to folds of about equal content.

    `counts` (G, K) says how many items of each of K classes a group holds. The groups are taken in
    the order of their `priorities`, lowest first and at random among equals. Each goes to the fold
    that has the fewest items of its classes. Returns the indices of the groups in each fold.
    """
    members: list[list[int]] = [[] for _ in range(folds)]
    held = np.zeros((folds, counts.shape[1]))
    for group in sorted(rng.permutation(len(counts)).tolist(), key=priorities.__getitem__):
        emptiest = np.lexsort((held.sum(axis=1), held @ counts[group]))[0]
        members[emptiest].append(group)
        held[emptiest] += counts[group]
    return members


def _split_source(samples: Samples, settings: SplitSettings) -> tuple[str, list[Samples]]:
    """The name of the method that was used, and the training, validation and test images."""
    if role := samples[0].role:
        return "listed", [samples if name == role else [] for name in SPLITS]
    rng, val_size = np.random.default_rng(settings.seed), settings.val * len(samples)
    train, val, test = ([s for s in samples if (s.split or "train") == name] for name in SPLITS)
    if settings.method == "auto" and not settings.folds and train and (val or test):
        if not (val and test):  # the same images must not both choose the threshold and score it
            test = val or test
            train, val = _hold_out(_make_blocks(train), val_size, rng)
        return "own", [_without_copies(train, val + test), _without_copies(val, test), test]
    if settings.method == "random":
        return "random", _random_split(samples, settings, round(val_size), rng)
    blocks = _make_blocks(samples, settings.folds)
    if settings.folds and len(blocks) < settings.folds and _has_boxes(samples):
        raise DataError(f"{len(samples)} images are too few for {settings.folds} folds")
    folds = _block_folds(blocks, min(settings.folds or DEFAULT_FOLDS, len(blocks)), rng)
    test = _flatten(folds.pop(settings.fold)) if len(folds) > max(1, settings.fold) else []
    train, val = _hold_out([block for fold in folds for block in fold], val_size, rng)
    val = _without_near_duplicates(val, test)
    return "blocked", [_without_near_duplicates(train, val + test), val, test]


def _random_split(
    samples: Samples, settings: SplitSettings, val_size: int, rng: np.random.Generator
) -> list[Samples]:
    shuffled = rng.permutation(len(samples))
    if settings.folds:
        test = np.array_split(shuffled, settings.folds)[settings.fold]
    else:
        test = shuffled[: round(PAPER_TEST_SHARE * len(samples))]
    rest = shuffled[~np.isin(shuffled, test)]
    return [[samples[i] for i in indices] for indices in (rest[val_size:], rest[:val_size], test)]


def _make_blocks(samples: Sequence[Sample], folds: int | None = None) -> list[Samples]:
    """One block for each camera, if cameras are known and each split can get one. Otherwise a
    block is a run of neighbours in name order that holds whole groups of near-duplicates."""
    cameras = _group_by(samples, [sample.camera for sample in samples])
    if all(sample.camera for sample in samples) and len(cameras) >= max(len(SPLITS), folds or 0):
        return cameras
    groups = duplicate_groups(_fingerprints(samples), _first_versions(samples))
    largest = max(1.0, len(samples) / (folds or DEFAULT_FOLDS))
    blocks: list[Samples] = []
    for members in _group_by(samples, groups.tolist()):
        # A continuous video is one long chain of near-duplicates, which has to be cut somewhere.
        for piece in np.array_split(np.arange(len(members)), math.ceil(len(members) / largest)):
            if not blocks or len(blocks[-1]) >= min(len(samples) / _BLOCKS_PER_SOURCE, largest):
                blocks.append([])
            blocks[-1] += [members[index] for index in piece]
    return blocks


def _block_folds(
    blocks: list[Samples], count: int, rng: np.random.Generator
) -> list[list[Samples]]:
    """Folds with about equal numbers of images with boxes, and of images without."""
    counts = [np.bincount([len(s.boxes) > 0 for s in block], minlength=2) for block in blocks]
    folds = assign_folds(np.array(counts), [-len(block) for block in blocks], count, rng)
    return [[blocks[index] for index in folds[number]] for number in rng.permutation(count)]


def _hold_out(
    blocks: list[Samples], size: float, rng: np.random.Generator
) -> tuple[Samples, Samples]:
    """The remaining images, and about `size` held-out images in whole blocks."""
    if size == 0 or len(blocks) < 2:
        return _flatten(blocks), []
    count = min(max(2, round(sum(map(len, blocks)) / size)), len(blocks))
    folds = [_flatten(fold) for fold in _block_folds(blocks, count, rng)]
    folds.sort(key=lambda fold: not _has_boxes(fold))  # choosing a threshold needs true boxes
    return _flatten(folds[1:]), folds[0]


def _near_duplicates(samples: Samples, others: Samples) -> dict[Sample, Sample]:
    found = nearest_duplicates(_fingerprints(samples), _fingerprints(others)).tolist()
    return {sample: others[at] for sample, at in zip(samples, found, strict=True) if at >= 0}


def _without_copies(samples: Samples, held_out: Samples) -> Samples:
    taken = {sample.copy_of or sample.path for sample in held_out}
    return [sample for sample in samples if (sample.copy_of or sample.path) not in taken]


def _without_near_duplicates(samples: Samples, held_out: Samples) -> Samples:
    leaking = _near_duplicates(samples, held_out)
    kept = [sample for sample in samples if sample not in leaking]
    # In one unchanging view nothing would be left. The overlap is then reported instead.
    return kept if 2 * len(kept) >= len(samples) else samples


def _purge_across_sources(
    samples: Samples, held_out: Samples
) -> tuple[Samples, dict[Sample, Sample]]:
    """Public data sets borrow images from each other, often at another size or mirrored.

    Returns `samples` without what another source holds out, and with a shared file only once.
    Also returns the `held_out` images that still have a near-duplicate among them.
    """
    pictures = without_horizon(_fingerprints(held_out))
    taken = {sample.copy_of or sample.path: _source_key(sample) for sample in held_out}
    kept, remaining = set[Sample](), dict[Sample, Sample]()
    for source in _by_source(samples):
        key = _source_key(source[0])
        # Identical files stay with the first source that has them.
        source = [s for s in source if taken.setdefault(s.copy_of or s.path, key) == key]
        others = np.flatnonzero([_source_key(sample) != key for sample in held_out])
        both_ways = np.vstack([pictures[others], mirrored(pictures[others])])
        found = nearest_duplicates(without_horizon(_fingerprints(source)), both_ways).tolist()
        similar = {
            sample: held_out[others[at % len(others)]]
            for sample, at in zip(source, found, strict=True)
            if at >= 0
        }
        # One unchanging view may come as two sets, with fire and without. Nothing would be left.
        if 2 * len(similar) > len(source) and not source[0].role:
            remaining |= {other: sample for sample, other in similar.items()}
            similar = {}
        kept.update(sample for sample in source if sample not in similar)
    return [sample for sample in samples if sample in kept], remaining


def _first_versions(samples: Sequence[Sample]) -> np.ndarray:
    """Roboflow's flipped and rotated versions of a photo look different, but keep its name."""
    firsts: dict[str, int] = {}
    names = (_ROBOFLOW_ENDING.sub("", str(sample.path)) for sample in samples)
    return np.array([firsts.setdefault(name, index) for index, name in enumerate(names)])


def _source_key(sample: Sample) -> tuple[Path, str | None]:
    """A source list may give two label files of one folder different roles."""
    return sample.source, sample.role


def _by_source(samples: Sequence[Sample]) -> list[Samples]:
    return _group_by(samples, [_source_key(sample) for sample in samples])


def _group_by(samples: Sequence[Sample], keys: Sequence[object]) -> list[Samples]:
    groups = defaultdict(list)
    for sample, key in zip(samples, keys, strict=True):
        groups[key].append(sample)
    return list(groups.values())


def _flatten(blocks: Sequence[Samples]) -> Samples:
    return [sample for block in blocks for sample in block]


def _has_boxes(samples: Sequence[Sample]) -> bool:
    return any(len(sample.boxes) for sample in samples)


def _fingerprints(samples: Sequence[Sample]) -> np.ndarray:
    return np.array([sample.fingerprint for sample in samples]).reshape(-1, SIDE * SIDE)


@dataclass(frozen=True)
class SceneSplit:
    """Fold number `fold` of `folds` is kept for testing; if `fold` is None, nothing is."""

    seed: int = 0
    folds: int = 5
    fold: int | None = 0

    def __post_init__(self) -> None:
        if self.folds < 2 or not 0 <= (self.fold or 0) < self.folds:
            raise DataError("a split needs at least 2 folds, and `fold` counts them from 0")

    def apply(self, clips: Sequence[Clip]) -> tuple[list[Clip], list[Clip]]:
        """The training and the test clips. If no scene can be spared, all are for training."""
        if problem := too_little(clips):
            raise DataError(problem)
        smoky = {clip.scene for clip in clips if clip.onset is not None}
        slow = {clip.scene for clip in clips if clip.is_slow}
        kinds = {clip.scene: (clip.scene not in smoky, clip.scene in slow) for clip in clips}
        fold_of = assign_scene_folds(kinds, self.folds, self.seed)
        train = [clip for clip in clips if fold_of[clip.scene] != self.fold]
        test = [clip for clip in clips if fold_of[clip.scene] == self.fold]
        return (list(clips), []) if too_little(train) else (train, test)

    def all_folds(self, clips: Sequence[Clip]) -> list[tuple["SceneSplit", list[Clip], list[Clip]]]:
        """Each fold's settings, training clips and test clips. Every clip is tested once."""
        splits = [replace(self, fold=fold) for fold in range(self.folds)]
        folds = [(split, *split.apply(clips)) for split in splits]
        if sum(len(test) for _, _, test in folds) < len(clips):
            raise DataError(
                f"there are too few scenes for {self.folds} folds: "
                "two with smoke and two without must remain when any fold is left out"
            )
        return [(split, train, test) for split, train, test in folds if test]


def assign_scene_folds(
    kinds: Mapping[str, tuple[bool, ...]], folds: int, seed: int
) -> dict[str, int]:
    """The fold of each scene. Scenes of the same kind are spread evenly over the folds."""
    scenes = sorted(kinds)
    priorities = [kinds[scene] for scene in scenes]
    groups = assign_folds(np.ones((len(scenes), 1)), priorities, folds, np.random.default_rng(seed))
    return {scenes[index]: fold for fold, members in enumerate(groups) for index in members}


def too_few_scenes(smoky: Collection[str], clear: Collection[str]) -> str | None:
    """Why these scenes with and without smoke are too few to train on, or None if they are not."""
    kind, fewest = min(("with", smoky), ("without", clear), key=lambda pair: len(pair[1]))
    if not fewest:
        return f"there is one class only: no footage {kind} smoke"
    if len(fewest) < _FEWEST_SCENES:
        return (
            f"all the footage {kind} smoke is of one scene ({min(fewest)}); tuning validates on "
            f"scenes that it did not learn from, so it needs {_FEWEST_SCENES} of each class "
            "(a clip's scene is its subfolder, or its name, or `scene` in manifest.csv)"
        )
    return None


def too_little(clips: Sequence[Clip]) -> str | None:
    """Why these clips are too few to train on, or None if they are enough."""
    return too_few_scenes(
        {clip.scene for clip in clips if clip.onset is not None},
        {clip.scene for clip in clips if clip.onset != 0},
    )
