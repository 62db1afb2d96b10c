"""COCO JSON, read and written."""

import json
import os
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from mmfire.data.dataset import Dataset
from mmfire.data.folders import is_image
from mmfire.data.formats.builder import Box, DatasetBuilder, LabelError
from mmfire.data.formats.layout import FileIndex, Layout, part_in_name, portable
from mmfire.errors import DataError

_MALFORMED = (KeyError, TypeError, ValueError, AttributeError)


def label_files(layout: Layout) -> list[Path]:
    return [file for file in layout.with_suffix(".json") if _looks_like_coco(file)]


def read(layout: Layout, labels: list[Path], builder: DatasetBuilder) -> None:
    index = FileIndex(layout.images)
    for file in labels:
        try:
            _read_file(file, layout, index, builder)
        except (*_MALFORMED, RecursionError) as error:
            raise DataError(f"{file} is not valid COCO JSON: {_cause(error)}") from error


def to_coco(dataset: Dataset, folder: Path) -> dict[str, Any]:
    """The content of a COCO file kept in `folder`; file names are relative to that."""
    images = []
    annotations: list[dict[str, Any]] = []
    for image_id, sample in enumerate(dataset.samples, 1):
        name = Path(
            os.path.relpath(sample.path.parent.resolve(), folder.resolve()), sample.path.name
        )
        size = {"width": sample.width, "height": sample.height}
        images.append({"id": image_id, "file_name": name.as_posix(), **size})
        rows = zip(sample.boxes.tolist(), sample.labels, sample.crowd, strict=True)
        for (x1, y1, x2, y2), label, crowd in rows:
            box = [round(value, 3) for value in (x1, y1, x2 - x1, y2 - y1)]
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": image_id,
                    "category_id": int(label) + 1,
                    "bbox": box,
                    "area": box[2] * box[3],
                    "iscrowd": int(crowd),
                }
            )
    categories = [{"id": label, "name": name} for label, name in enumerate(dataset.classes, 1)]
    return {"info": {}, "images": images, "annotations": annotations, "categories": categories}


def _looks_like_coco(file: Path) -> bool:
    # By its keys, not by parsing: a cut-off COCO file must be reported, not passed over.
    content = file.read_bytes()
    return bool(re.search(rb'"(file_name|category_id)"\s*:', content) and b'"images"' in content)


def _read_file(file: Path, layout: Layout, index: FileIndex, builder: DatasetBuilder) -> None:
    content = json.loads(file.read_bytes())
    names = {str(item["id"]): str(item["name"]).strip() for item in content["categories"]}
    annotations = defaultdict(list)
    for annotation in content.get("annotations", ()):
        annotations[str(annotation["image_id"])].append(annotation)
    ids = [str(entry["id"]) for entry in content["images"]]
    if len(set(ids)) < len(ids):
        raise ValueError("two images have the same id, so their boxes cannot be told apart")
    for unknown in sorted(annotations.keys() - set(ids)):
        builder.report("no_image", file, f"boxes refer to image id {unknown}, which is not listed")
    part = part_in_name(file.stem) or layout.part_of(file)
    for image_id, entry in zip(ids, content["images"], strict=True):
        matches = _find(entry["file_name"], file, part, layout, index)
        if len(matches) != 1:
            fault = "could be any of several files" if matches else "was not found"
            builder.report("no_image", file, f"the image {entry['file_name']} {fault}; left out")
            continue
        try:
            boxes = [_box(annotation, names) for annotation in annotations[image_id]]
        except _MALFORMED as error:
            builder.report_bad_labels(file, LabelError(f"{entry['file_name']}: {_cause(error)}"))
            continue
        size = (float(entry.get("width") or 0), float(entry.get("height") or 0))
        drawn_on = size if min(size) > 0 else None
        builder.add(matches[0], boxes, label_file=file, drawn_on=drawn_on, part=part)


def _find(name: str, file: Path, part: str | None, layout: Layout, index: FileIndex) -> list[Path]:
    beside = Path(os.path.normpath(file.parent.resolve() / name.replace("\\", "/")))
    if is_image(beside) and beside.is_file() and not beside.is_relative_to(layout.root.resolve()):
        return [beside]
    matches = index.nearest(file.parent.joinpath(*portable(name).parts))
    return [image for image in matches if layout.part_of(image) == part] or matches


def _box(annotation: dict[str, Any], names: dict[str, str]) -> Box:
    category = str(annotation["category_id"])
    if category not in names:
        raise ValueError(f"category {category} is not listed")
    x, y, width, height = map(float, annotation["bbox"])
    crowd = bool(int(annotation.get("iscrowd") or 0))
    note = f" of annotation {annotation.get('id', 'without an id')}"
    return Box(names[category], (x, y, x + width, y + height), crowd=crowd, note=note)


def _cause(error: Exception) -> str:
    return f"{error} is missing" if isinstance(error, KeyError) else str(error)
