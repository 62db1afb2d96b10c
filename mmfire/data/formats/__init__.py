"""Recognising the label format of a data set, and reading it.

To add a format, write one module that defines `FORMAT`, and name it in `FORMATS` below.
`createml.py` is a short example of a file that lists many images, and `labelme.py` of one file per
image. A reader raises an error for whatever it does not understand. It never skips a shape, since
an image without boxes teaches the model that there is no fire in it.

If `unsupported.py` lists the format, remove it there. A new file suffix goes into that module's
`LABEL_SUFFIXES`. `tests/data/exporters.py` writes the same boxes in each format for the tests.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from mmfire.data.dataset import Dataset
from mmfire.data.formats import coco, createml, cvat, label_studio, labelme, masks, voc, yolo
from mmfire.data.formats.builder import DatasetBuilder
from mmfire.data.formats.labels import LabelError, read_bytes
from mmfire.data.formats.layout import FileIndex, Layout
from mmfire.data.formats.reader import LabelFormat
from mmfire.data.formats.unsupported import LABEL_SUFFIXES, unsupported_format
from mmfire.data.formats.yolo import YAML_SUFFIXES, dataset_folder
from mmfire.data.inspection import Inspector
from mmfire.errors import DataError
from mmfire.media.files import absolute_path, is_image, is_side_file, list_files

# Of several formats in one folder, the first is read. Drawn boxes come before those from masks.
FORMATS = (
    yolo.FORMAT,
    coco.FORMAT,
    voc.FORMAT,
    cvat.FORMAT,
    labelme.FORMAT,
    label_studio.FORMAT,
    createml.FORMAT,
    masks.FORMAT,
)
_NEARLY_ALL = 0.9
_EXPORT_ADVICE = "Export the labels as COCO, YOLO or Pascal VOC."

_Found = dict[LabelFormat, list[Path]]


def root_of(path: Path) -> Path:
    """The folder that holds the images of the data set that `path` names."""
    path = absolute_path(path)
    if not path.exists():
        raise DataError(f"{path} does not exist")
    if path.is_dir():
        return path
    if path.suffix.lower() in YAML_SUFFIXES:
        return dataset_folder(path)
    if path.suffix.lower() not in LABEL_SUFFIXES:
        raise DataError(f"{path} is not a folder, a zip, a data.yaml, or a file of labels")
    if path.parent.name.lower() != "annotations":
        return path.parent
    # FASDD has annotations/COCO_CV/Annotations/train.json beside its images.
    above = (folder.parent for folder in path.parents[:3] if folder.name.lower() == "annotations")
    return next((folder for folder in above if (folder / "images").is_dir()), path.parents[1])


def read_labels(path: Path, inspector: Inspector) -> Dataset:
    """Read a data set from its folder, its data.yaml, or the one file that lists its images."""
    path, root = absolute_path(path), root_of(path)
    settings = path if path.is_file() and path.suffix.lower() in YAML_SUFFIXES else None
    layout = Layout(root, path if path.is_file() and not settings else None, settings)
    found = {form: files for form in FORMATS if (files := form.find(layout))}
    layout.exclude(found.get(masks.FORMAT, ()))
    if layout.label_file:
        if found.keys() - {masks.FORMAT} and not any(form.lists_images for form in found):
            raise DataError(f"{path} labels only one image; give the folder")
        found = {form: files for form, files in found.items() if form.lists_images}
    if not found:
        raise DataError(_why_unreadable(path, layout))
    chosen, builder = _read_best(found, layout, inspector)
    if others := {form: files for form, files in found.items() if form != chosen}:
        names = " and ".join(form.name for form in others)
        message = f"also holds {names} labels, but only the {chosen.name} labels are read"
        builder.report("several_formats", root, message)
    if builder.without_label_file or not builder.box_count:
        _reject_labelled_elsewhere(builder, layout, found, chosen)
    if not builder.marked_images:
        builder.report("no_boxes", root, "has no box at all, so every image counts as fire-free")
    return builder.build()


def read_negatives(folder: Path, inspector: Inspector) -> Dataset:
    """Read a folder of images that the user says show no fire."""
    folder = absolute_path(folder)
    files = list_files(folder) if folder.is_dir() else []
    if not any(map(is_image, files)):
        raise DataError(f"{folder} is not a folder with images in it")
    builder = DatasetBuilder(folder, inspector)
    for file in files:
        if is_image(file):
            builder.add(file)
        elif not is_side_file(file):
            builder.report("not_an_image", file, "is not an image, and is left out")
    return builder.build()


def _read(form: LabelFormat, found: _Found, layout: Layout, inspector: Inspector) -> DatasetBuilder:
    builder = DatasetBuilder(layout.root, inspector)
    form.read(layout, found[form], builder)
    return builder


def _read_best(
    found: _Found, layout: Layout, inspector: Inspector
) -> tuple[LabelFormat, DatasetBuilder]:
    """Read the first format, unless it lacks boxes or class names that a later one has."""
    chosen, *others = found
    builder = _read(chosen, found, layout, inspector)
    for form in others:
        # FASDD has each label in three formats, and only its YOLO files lack the class names.
        if not builder.box_count or (builder.has_unnamed_classes and form != masks.FORMAT):
            other = _read(form, found, layout, inspector)
            if other.box_count >= max(1, _NEARLY_ALL * builder.box_count):
                chosen, builder = form, other
    return chosen, builder


def _reject_labelled_elsewhere(
    builder: DatasetBuilder, layout: Layout, found: _Found, chosen: LabelFormat
) -> None:
    """An image that seems to have no labels may have them in a format that was not read."""
    images = set(builder.without_label_file if builder.box_count else layout.images)
    images -= builder.marked_images
    for image, file, name in _other_labels(set(images), builder.inspector, layout, found, chosen):
        if image in images:
            images.remove(image)
            cause = f"it has labels in another format ({name}) than {chosen.name}"
            builder.reject(image, file, LabelError(cause))


def _other_labels(
    images: set[Path], inspector: Inspector, layout: Layout, found: _Found, chosen: LabelFormat
) -> Iterator[tuple[Path, Path, str]]:
    """Yield each image that another format labels, with the file and the name of that format."""
    for form in (form for form in found if form != chosen):
        try:
            marked = _read(form, found, layout, inspector).marked_images
        except DataError:  # a damaged file may have labelled any of them
            marked = images
        yield from ((image, image, form.name) for image in sorted(marked & images))
    index = FileIndex(sorted(images))
    known = {file for files in found.values() for file in files}
    for file in (file for file in layout.with_suffix(*LABEL_SUFFIXES) if file not in known):
        name = unsupported_format(file)
        if layout.names_an_image(file):
            labelled = index.with_stem(file.stem) or index.with_stem(Path(file.stem).stem)
            yield from ((image, file, name or "unknown") for image in labelled)
        elif name:
            words = set(re.findall(r"[\w-]+", read_bytes(file).decode(errors="replace")))
            for image in sorted(images):
                if words.issuperset(re.findall(r"[\w-]+", image.stem)):
                    yield image, file, name


def _why_unreadable(path: Path, layout: Layout) -> str:
    files = layout.with_suffix(*LABEL_SUFFIXES)
    for file in files:
        with suppress(OSError):
            if name := unsupported_format(file):
                return f"{file}: mmfire does not read this label format, {name}. {_EXPORT_ADVICE}"
    formats = f"mmfire reads {', '.join(form.name for form in FORMATS)}."
    if layout.label_file:
        return f"{path} is not in a known label format. {formats}"
    if not layout.images:
        return f"{path} has no images. Export them too, or put them beside the labels."
    example = next(filter(layout.names_an_image, files), files[0] if files else None)
    unknown = f"The format of files such as {example} is unknown. " if example else ""
    return (
        f"{path} holds {len(layout.images)} images, but no labels for them in a known format. "
        f"{unknown}{formats} If the labels are in a neighbouring folder, give the folder that "
        "holds both. If none of the images shows fire, give the folder with --negatives."
    )
