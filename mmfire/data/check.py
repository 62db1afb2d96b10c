"""What `mmfire data check` reports."""

from dataclasses import asdict
from typing import Any

from mmfire.data.dataset import Dataset
from mmfire.data.loading import describe_problems
from mmfire.data.splits import SplitSettings, describe_split, split_dataset


def check(dataset: Dataset) -> dict[str, Any]:
    classes = dataset.box_counts()
    return {
        "images": len(dataset),
        "boxes": sum(classes.values()),
        "empty_images": sum(not len(sample.boxes) for sample in dataset.samples),
        "classes": classes,
        "split": split_dataset(dataset, SplitSettings()).summary(),
        "problems": [asdict(problem) for problem in dataset.problems],
    }


def describe_check(dataset: Dataset) -> str:
    report = check(dataset)
    classes = ", ".join(f"{name} {count}" for name, count in report["classes"].items())
    return "\n".join(
        [
            f"Images: {report['images']}, of which {report['empty_images']} have no box",
            f"Boxes: {report['boxes']}" + (f" ({classes})" if classes else ""),
            describe_split(report["split"]),
            f"Problems: {len(dataset.problems) or 'none'}",
            *(f"  {line}" for line in describe_problems(dataset.problems)),
        ]
    )
