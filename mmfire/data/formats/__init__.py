"""Recognising a folder's label format and reading it."""

import os
from pathlib import Path

from mmfire.data.dataset import Dataset
from mmfire.data.formats import coco, masks, voc, yolo
from mmfire.data.formats.builder import DatasetBuilder
from mmfire.data.formats.layout import Layout
from mmfire.errors import DataError

# Boxes that someone drew come before boxes derived from masks.
_FORMATS = {"YOLO": yolo, "COCO": coco, "Pascal VOC": voc, "Images and Masks": masks}


def read_labels(path: Path) -> Dataset:
    """Read a data set from its folder, its COCO file or its data.yaml."""
    path = _existing(path)
    if path.is_file() and path.suffix.lower() not in (".json", ".yaml", ".yml"):
        raise DataError(f"{path} is not a folder, a COCO .json file or a data.yaml")
    root = path if path.is_dir() else path.parent
    if path.is_file() and root.name.lower() == "annotations":
        root = root.parent
    layout, builder = Layout(root), DatasetBuilder(root)
    if path.is_file() and path.suffix.lower() == ".json":
        coco.read(layout, [path], builder)
        return builder.build()
    found = {name: files for name, form in _FORMATS.items() if (files := form.label_files(layout))}
    if not found:
        raise DataError(
            f"{path} holds {len(layout.images)} images and no labels for them in a known format "
            f"({', '.join(_FORMATS)}). Give images without fire with --negatives."
        )
    name, *others = found
    if others:
        message = f"also holds {' and '.join(others)} labels; only the {name} ones are read"
        builder.report("several_formats", root, message)
        not_photos = set(found.get("Images and Masks", ()))
        layout.images = [image for image in layout.images if image not in not_photos]
    try:
        _FORMATS[name].read(layout, found[name], builder)
    except UnicodeDecodeError as error:
        raise DataError(f"{path}: a list of classes or images is not UTF-8 text") from error
    return builder.build()


def read_negatives(folder: Path) -> Dataset:
    """Read a folder of images that the user says show no fire."""
    folder = _existing(folder)
    if not folder.is_dir() or not (images := Layout(folder).images):
        raise DataError(f"{folder} is not a folder with images in it")
    builder = DatasetBuilder(folder)
    for image in images:
        builder.add(image)
    return builder.build()


def _existing(path: Path) -> Path:
    path = Path(os.path.normpath(path.expanduser().absolute()))  # links keep the user's names
    if not path.exists():
        raise DataError(f"{path} does not exist")
    return path
