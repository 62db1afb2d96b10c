"""YOLO text, read and written: a file per image, a row per shape, in fractions of the image.

The class names and the splits come from a data.yaml, or from files that list them.
"""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from mmfire.boxes import sides
from mmfire.data.dataset import Dataset
from mmfire.data.formats.builder import DatasetBuilder
from mmfire.data.formats.labels import (
    Box,
    Corners,
    ImageLabels,
    LabelError,
    centred_box,
    read_bytes,
    read_head,
    read_lines,
    read_list,
)
from mmfire.data.formats.layout import Layout, Splits, portable, split_in_name, split_named
from mmfire.data.formats.reader import LabelFormat, read_per_image
from mmfire.data.formats.unsupported import unsupported_format
from mmfire.errors import DataError
from mmfire.files import write_text

YAML_SUFFIXES = (".yaml", ".yml")
_NAME_FILES = ("classes.txt", "obj.names", "classes.names", "labels.txt", "_darknet.labels")

_LARGEST_FRACTION = 2.0  # a box may stick out of the image, but not this far
_FILES_TO_RECOGNISE = 50
_FIRST_UNNAMED = "class_0"


@dataclass(frozen=True)
class YoloSettings:
    """The content of a data.yaml, or of a file that only lists the class names."""

    names: dict[int, str] = field(default_factory=dict)
    split_paths: dict[str, list[str]] = field(default_factory=dict)  # folders or lists, by split
    has_keypoints: bool = False


def yolo_rows(boxes: np.ndarray, size: tuple[int, ...], labels: np.ndarray | int = 0) -> str:
    """The label file for (N, 4) boxes in pixels, on an image whose `size` is (width, height)."""
    fractions = boxes / (size * 2)
    centres = (fractions[:, :2] + fractions[:, 2:]) / 2
    rows = np.column_stack([np.broadcast_to(labels, len(boxes)), centres, sides(fractions)])
    return "".join("{:.0f} {:.6f} {:.6f} {:.6f} {:.6f}\n".format(*row) for row in rows.tolist())


def write_yolo(dataset: Dataset, folder: Path) -> None:
    """Write the labels and class names of a data set whose images are in `folder`/images."""
    for sample in dataset.samples:
        text = yolo_rows(sample.boxes, (sample.width, sample.height), sample.labels)
        write_text(folder / "labels" / f"{sample.path.stem}.txt", text)
    settings = {"train": "images", "val": "images", "names": list(dataset.classes)}
    write_text(folder / "data.yaml", yaml.safe_dump(settings, allow_unicode=True))
    write_text(folder / "classes.txt", "".join(f"{name}\n" for name in dataset.classes))


def dataset_folder(file: Path) -> Path:
    """The folder with a data.yaml's images: beside it if they are there, or else where it says."""
    content = _read_yaml(file)
    paths = [portable(path).as_posix() for each in _split_paths(content).values() for path in each]
    base = file.parent / str(content.get("path", ""))
    folders = {_folder_above(base / path) for path in paths}
    elsewhere = {f for f in folders if f.is_dir() and not f.is_relative_to(file.parent)}
    if not elsewhere or _holds_any(file.parent, paths):
        return file.parent
    if len(elsewhere) > 1:
        raise DataError(f"{file} names {len(elsewhere)} separate data sets; give their folders")
    return elsewhere.pop()


def _find(layout: Layout) -> list[Path]:
    """The text files of the images, unless they hold captions or the rows of another format."""
    files = [
        file
        for file in layout.with_suffix(".txt")
        if layout.names_an_image(file)
        or ("labels" in layout.folders_of(file) and file.name.lower() not in _NAME_FILES)
    ]
    heads = ((file, head) for file in files if (head := read_head(file).strip()))
    is_yolo = [
        not (head[0].isalpha() or unsupported_format(file))
        for file, head in islice(heads, _FILES_TO_RECOGNISE)
    ]
    return files if any(is_yolo) or not is_yolo else []


def _read(layout: Layout, files: list[Path], builder: DatasetBuilder) -> None:
    by_folder = _read_settings(layout)
    main = next(iter(by_folder.values()), YoloSettings())

    def parse(file: Path) -> ImageLabels:
        # The outermost settings count, because tools leave old lists of names among the labels.
        above = map(by_folder.get, reversed(file.parents) if len(by_folder) > 1 else ())
        return ImageLabels(list(_boxes(file, next(filter(None, above), main))), normalized=True)

    read_per_image(parse, layout, files, builder, _image_splits(layout, files, main))
    if by_folder:
        return
    if builder.class_names - {_FIRST_UNNAMED}:  # class 0 is fire in FASDD, but smoke in D-Fire
        builder.report_unnamed_classes("the classes are numbers", _FIRST_UNNAMED)
    else:
        message = "has no data.yaml or classes.txt, so its only class is taken to be fire"
        builder.report("no_class_names", layout.root, message)
        builder.rename_all_boxes("fire")


def _boxes(file: Path, settings: YoloSettings) -> Iterator[Box]:
    for line, row in enumerate(read_lines(file), 1):
        if not (words := row.split()) or words[0][0] == "#":
            continue
        try:
            label, *values = map(float, words)
        except ValueError:
            raise LabelError(f"expected numbers between spaces, not {row[:60]!r}", line) from None
        corners = _corners(values, settings, line)
        yield Box(_class_name(label, settings.names, line), corners, line)


def _corners(values: list[float], settings: YoloSettings, line: int) -> Corners:
    # A fifth value is a detector's confidence, or the number of a CVAT track.
    if len(values) in (4, 5) or (len(values) > 5 and (settings.has_keypoints or _is_pose(values))):
        values = values[:4]
        corners = centred_box(*values)
    elif len(values) >= 6 and len(values) % 2 == 0:  # a polygon or an oriented box
        corners = min(values[0::2]), min(values[1::2]), max(values[0::2]), max(values[1::2])
    else:
        raise LabelError(f"{len(values)} coordinates make neither a box nor a polygon", line)
    if max(values) > _LARGEST_FRACTION:
        raise LabelError("the coordinates are pixels; YOLO needs fractions from 0 to 1", line)
    return corners


def _is_pose(values: list[float]) -> bool:
    """Whether a box is followed by keypoints, each with x, y and a visibility of 0, 1 or 2."""
    visibilities = set(values[6::3])
    could_be_polygon = len(values) % 2 == 0 and 2 not in visibilities and any(values[4:])
    return len(values) % 3 == 1 and visibilities <= {0, 1, 2} and not could_be_polygon


def _class_name(label: float, names: dict[int, str], line: int) -> str:
    if not label.is_integer() or label < 0 or (names and int(label) not in names):
        raise LabelError(f"class {label:g} is not one of the {len(names)} named classes", line)
    return names.get(int(label)) or f"class_{int(label)}"


def _read_settings(layout: Layout) -> dict[Path, YoloSettings]:
    """The settings that name classes, by their folder. The first are those of the whole set.

    Several exports in one folder may each number their classes differently.
    """
    if layout.settings and (given := _read_file(layout.settings)).names:
        return {layout.root: given}
    found: dict[Path, YoloSettings] = {}
    for file in _candidates(layout):
        if file.parent not in found and (settings := _read_file(file)).names:
            found[file.parent] = settings
    return found


def _image_splits(layout: Layout, label_files: list[Path], settings: YoloSettings) -> Splits:
    """Each image's split, from a list such as train.txt, its folder's name, or the data.yaml."""
    listed = _listed_images(layout, label_files, settings)
    named_folders = _named_folders(layout, settings)

    def split_of(image: Path) -> str | None:
        folders = layout.folders_of(image)
        named = (named_folders.get(folders[:depth]) for depth in range(len(folders), 0, -1))
        return layout.split_of(image) or next(filter(None, named), None)

    return {image: listed.get(image) or split_of(image) for image in layout.images}


def _candidates(layout: Layout) -> list[Path]:
    """The files that may name the classes, the likeliest first."""
    files = layout.with_suffix(*YAML_SUFFIXES, ".txt", ".names", ".labels")
    if split_in_name(layout.root.name):  # the user gave a folder such as `valid`
        files += sorted(layout.root.parent.iterdir())

    def rank(file: Path) -> tuple[bool, bool, bool, int]:
        outside = not file.is_relative_to(layout.root)
        return not _is_yaml(file), file.stem != "data", outside, len(file.parts)

    return sorted((f for f in files if f.name.lower() in _NAME_FILES or _is_yaml(f)), key=rank)


def _is_yaml(file: Path) -> bool:
    return file.name.lower().endswith(YAML_SUFFIXES)


def _read_file(file: Path) -> YoloSettings:
    content = _read_yaml(file) if _is_yaml(file) else {"names": read_list(file)}
    names = _as_list(content.get("names") or [])
    try:
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        names = {int(label): name.strip() for label, name in pairs}
    except (TypeError, ValueError, AttributeError) as error:
        raise DataError(f"{file}: `names` must be a list of class names") from error
    return YoloSettings(names, _split_paths(content), "kpt_shape" in content)


def _read_yaml(file: Path) -> dict[str, Any]:
    try:
        content = yaml.load(read_bytes(file), yaml.BaseLoader)  # only text: tags do nothing
    except (yaml.YAMLError, RecursionError) as error:
        raise DataError(f"{file} is not valid YAML: {error}") from error
    return content if isinstance(content, dict) else {}


def _split_paths(content: dict[str, Any]) -> dict[str, list[str]]:
    return {
        split: [path for path in _as_list(value) if path and isinstance(path, str)]
        for key, value in content.items()
        if (split := split_named(key.lower()))
    }


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _holds_any(folder: Path, paths: list[str]) -> bool:
    endings = [Path(*Path(path).parts[-length:]) for path in paths for length in (1, 2)]
    relative = (end for end in endings if not end.anchor and ".." not in end.parts)
    return any((folder / end).exists() for end in relative)


def _folder_above(path: Path) -> Path:
    """The data set's folder, given its images/train, train/images or train.txt."""
    path = Path(os.path.normpath(path))
    if not path.exists():
        return path
    images = [folder for folder in (path, *path.parents)[:3] if folder.name.lower() == "images"]
    folder = images[0].parent if images else path.parent if path.is_file() else path
    return folder.parent if split_named(folder.name.lower()) else folder


def _listed_images(
    layout: Layout, label_files: list[Path], settings: YoloSettings
) -> dict[Path, str]:
    pairs = settings.split_paths.items()
    named = _unambiguous([(portable(path).name, split) for split, paths in pairs for path in paths])
    listed: dict[Path, str] = {}
    for file in sorted(set(layout.with_suffix(".txt")) - set(label_files)):
        in_usual_place = file.parent == layout.root or (file.parent / "labels").is_dir()
        split = named.get(file.name) or (split_in_name(file.stem) if in_usual_place else None)
        for row in read_list(file) if split else ():
            for image in layout.image_index.nearest(layout.root.joinpath(*portable(row).parts)):
                listed.setdefault(image, str(split))
    return listed


def _named_folders(layout: Layout, settings: YoloSettings) -> dict[tuple[str, ...], str]:
    """A path may be from another machine, so the longest ending of it that exists here counts."""
    leaves = set(map(layout.folders_of, layout.images))
    existing = {folders[:depth] for folders in leaves for depth in range(1, len(folders) + 1)}
    pairs = []
    for split, paths in settings.split_paths.items():
        for names in (portable(path.lower()).parts for path in paths):
            endings = [names[start:] for start in range(len(names)) if names[start:] in existing]
            pairs += [(ending, split) for ending in endings[:1]]
    return _unambiguous(pairs)


def _unambiguous(pairs: list[tuple[Any, str]]) -> dict[Any, str]:
    """The split of each path. A path that is given for both train and val has none."""
    splits = defaultdict(set)
    for path, split in pairs:
        splits[path].add(split)
    return {p: min(found) for p, found in splits.items() if len(found) == 1 or "train" not in found}


FORMAT = LabelFormat("YOLO", _find, _read)
