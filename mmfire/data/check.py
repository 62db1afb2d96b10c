"""The reports of `mmfire data check`, for labelled images and for clips."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mmfire.boxes import areas
from mmfire.data.clips import Clip
from mmfire.data.crops import choose_frame_size
from mmfire.data.dataset import Dataset, Problem
from mmfire.data.loading import describe_problems, split_errors, split_problems
from mmfire.data.splits import SplitSettings, describe_split, split_dataset, too_little
from mmfire.errors import DataError

_TINY = 8  # pixels


def check(dataset: Dataset, decoded: bool = True) -> dict[str, Any]:
    """Count, split and validate a data set. Unless it was `decoded`, it cannot be split."""
    classes = dataset.box_counts()
    split = split_dataset(dataset, SplitSettings()) if decoded else None
    problems = [*dataset.problems, *(split_problems(split) if split else ())]
    return {
        "images": len(dataset),
        "boxes": sum(classes.values()),
        "empty_images": sum(not len(sample.boxes) for sample in dataset.samples),
        "classes": classes,
        "box_sizes": _box_sizes(dataset) if any(classes.values()) else None,
        "split": split and split.summary(),
        "problems": [vars(problem) for problem in problems],
        "stops_training": split_errors(dataset, split),
    }


def describe_check(report: dict[str, Any], every_problem: bool) -> str:
    """The report of `check` as text, with all problems or with the first few of each kind."""
    classes = ", ".join(f"{name} {count}" for name, count in report["classes"].items())
    lines = [
        f"Images: {report['images']}, of which {report['empty_images']} have no box",
        f"Boxes: {report['boxes']}" + (f" ({classes})" if classes else ""),
    ]
    if sizes := report["box_sizes"]:
        lines.append(
            "Box sizes when the images are scaled to {frame_size} pixels for training: the median "
            "is {median} pixels, 90% are from {low} to {high}, and {tiny} boxes are smaller "
            "than {}".format(_TINY, **sizes)
        )
    split = report["split"]
    lines.append(describe_split(split) if split else "--quick does not search for near-duplicates.")
    lines.append(f"Problems: {len(report['problems']) or 'none'}")
    problems = [Problem(**problem) for problem in report["problems"]]
    shown = [*map(str, problems)] if every_problem else describe_problems(problems)
    lines += [f"  {line}" for line in shown]
    lines += ["  Use --all to list every problem."] * (shown != [*map(str, problems)])
    return "\n".join(
        lines + [f"Training would stop: {cause}" for cause in report["stops_training"]]
    )


def _box_sizes(dataset: Dataset) -> dict[str, int]:
    """The size of a box is the square root of its area."""
    frame_size = choose_frame_size(dataset)
    per_image = [min(1, frame_size / sample.long_side) for sample in dataset.samples]
    scales = np.repeat(per_image, [len(sample.boxes) for sample in dataset.samples])
    sides = np.sqrt(areas(np.vstack([sample.boxes for sample in dataset.samples]))) * scales
    low, median, high = np.percentile(sides, [5, 50, 95]).round().astype(int).tolist()
    tiny = int(np.sum(sides < _TINY))
    return {"frame_size": frame_size, "low": low, "median": median, "high": high, "tiny": tiny}


def check_clips(clips: Sequence[Clip]) -> dict[str, Any]:
    """Decode every frame. A clip under `problems` can be used for neither training nor scoring."""
    rows, problems = [], []
    for clip in clips:
        try:
            rows.append(_clip_row(clip))
        except DataError as error:
            problems.append(str(error))
    return {"clips": rows, "problems": problems, "too_little_to_train": too_little(clips)}


def describe_clip_check(report: dict[str, Any]) -> str:
    """The report of `check_clips` as text."""
    rows = report["clips"]
    lines = [f"{len(rows)} clips of {len({row['scene'] for row in rows})} scenes can be read"]
    for row in rows:
        gap, onset = row["seconds_apart"], row["smoke_from_frame"]
        rate = f"{gap:.3g} s apart" if gap > 1 else f"{1 / gap:.3g} per second"
        smoke = "no smoke" if onset is None else f"smoke from frame {onset}"
        lines.append(
            f"  {row['name']}: scene {row['scene']}; {row['frames']} frames, {rate}; {smoke}"
        )
    lines += [f"Problem: {problem}" for problem in report["problems"]]
    if reason := report["too_little_to_train"]:
        lines.append(f"Too little to train on: {reason}")
    return "\n".join(lines)


def _clip_row(clip: Clip) -> dict[str, Any]:
    return {
        "name": clip.name,
        "scene": clip.scene,
        "frames": sum(1 for _ in clip.frames()),
        "seconds_apart": clip.gap,
        "smoke_from_frame": clip.onset,
    }
