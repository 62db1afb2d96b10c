"""Images with masks, as in FLAME. Each 8-connected region of a mask becomes one box."""

import csv
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageOps

from mmfire.cache import FileCache
from mmfire.data.formats.builder import DatasetBuilder
from mmfire.data.formats.labels import Box, ImageLabels, LabelError, read_list
from mmfire.data.formats.layout import MASK_FOLDER, Layout
from mmfire.data.formats.reader import LabelFormat, match_label_files
from mmfire.data.inspection import UNUSABLE
from mmfire.errors import DataError
from mmfire.media.images import open_image
from mmfire.parallel import parallel_map
from mmfire.progress import Progress

_JPEG_NOISE = 32
_MAX_VALUES = 32  # a mask with more values is blurred
_SOLID = 0.25  # a solid area has at least this share of its pixels away from its edge
_VOID = 255  # the palette index with which Pascal VOC outlines its objects

Boxes = list[list[int]]  # x1, y1, x2, y2 in pixels

_LEGENDS = ("labelmap.txt", "_classes.csv", "class_names.txt")  # CVAT, Roboflow, LabelMe
_BACKGROUND = {"background", "_background_"}

Legend = dict[str, str]  # from a value's name to its class


class Regions(NamedTuple):
    """What a mask shows. It holds only JSON types, so that it can be cached."""

    width: int
    height: int
    marked: Boxes  # of all that is not black
    by_value: list[tuple[list[str], Boxes]] | None  # with each value's names; None if blurred
    several: bool  # whether two values each fill an area, which a soft edge does not
    inverted: bool  # whether its background is marked


def _find(layout: Layout) -> list[Path]:
    def is_mask(image: Path) -> bool:
        stem = image.stem
        is_named_so = stem.endswith("_mask") and layout.image_index.with_stem(stem[:-5])
        return bool(is_named_so or layout.folders_of(image) in mask_folders)

    all_folders = set(map(layout.folders_of, layout.images))
    mask_folders = {names for names in all_folders if any(map(MASK_FOLDER.fullmatch, names))}
    masks = list(filter(is_mask, layout.images))
    return masks if len(masks) < len(layout.images) else []  # photos, in a folder such as gt/


def _read(layout: Layout, masks: list[Path], builder: DatasetBuilder) -> None:
    splits = layout.splits_from_image_sets("segmentation")
    pairs = list(match_label_files(layout, masks, splits, builder))
    decoded = _decode([mask for _, mask in pairs], layout.root)
    files = [file for file in layout.with_suffix(".txt", ".csv") if file.name.lower() in _LEGENDS]
    legends = {file.parent: _read_legend(file) for file in files}
    several = any(isinstance(regions, Regions) and regions.several for regions in decoded)
    if several and not legends:
        builder.report_unnamed_classes("the masks have several values", "value_1")
    for (image, mask), regions in zip(pairs, decoded, strict=True):
        legend = next(filter(None, map(legends.get, mask.parents)), {})
        try:
            if isinstance(regions, LabelError):
                raise regions
            size = regions.width, regions.height
            _check_size(size, image, builder)
            labels = ImageLabels(_boxes(regions, legend, several), size)
        except LabelError as error:
            builder.reject(image, mask, error)
        else:
            builder.add(image, labels, mask, splits[image])


def _decode(masks: list[Path], root: Path) -> list[Regions | LabelError]:
    cache, progress = FileCache("masks", 2, root), Progress("mask", len(masks))

    def decode(mask: Path) -> Regions | LabelError:
        try:
            if not (regions := cache.get(mask)):
                cache.put(mask, regions := read_regions(mask))
            return Regions(*regions)
        except UNUSABLE as error:
            return LabelError(str(error).removeprefix(f"{mask}: "))

    decoded = []
    for regions in parallel_map(decode, masks):
        decoded.append(regions)
        progress.update(len(decoded))
    cache.save()
    return decoded


def _check_size(size: tuple[int, int], image: Path, builder: DatasetBuilder) -> None:
    with suppress(*UNUSABLE):  # adding the image reports it
        width, height, orientation = builder.inspector.header(image)[:3]
        if size not in ((width, height), (height, width) if orientation > 4 else None):
            message = "the mask has {}x{} pixels, but its image has {}x{}"
            raise LabelError(message.format(*size, width, height))


def _boxes(regions: Regions, legend: Legend, several: bool) -> list[Box]:
    """`several` says whether any mask of the data set has more than one class."""
    classes = set(legend.values()) - _BACKGROUND
    only = None if len(classes) > 1 or (several and not legend) else min(classes, default="fire")
    if regions.by_value is None and regions.marked and not only:
        raise LabelError("the mask is blurred or a JPEG, so its classes cannot be told apart")
    named = [(_class_of(names, legend, only), boxes) for names, boxes in regions.by_value or ()]
    if not any(name in _BACKGROUND for name, _ in named):
        if regions.inverted and not (legend and named):
            raise LabelError("the mask's background is not black")
        named = [(only, regions.marked)] if only else named
    wanted = [(name, boxes) for name, boxes in named if name not in _BACKGROUND]
    return [Box(name, (x1, y1, x2, y2)) for name, boxes in wanted for x1, y1, x2, y2 in boxes]


def _class_of(names: list[str], legend: Legend, only: str | None) -> str:
    if name := next(filter(None, map(legend.get, names)), only):
        return name
    if legend:
        raise LabelError(f"the mask has {names[0]}, which the list of classes lacks")
    return names[0]


def _read_legend(file: Path) -> Legend:
    rows = [row for row in read_list(file) if not re.match('(?i)#|"?pixel value|,+$', row)]
    try:
        return dict(_legend_row(file.name.lower(), *numbered) for numbered in enumerate(rows))
    except (ValueError, TypeError, csv.Error) as error:
        raise DataError(f"{file} is not a list of mask values and classes: {error}") from error


def _legend_row(kind: str, number: int, row: str) -> tuple[str, str]:
    if kind == "labelmap.txt":
        name, colour, *_ = row.split(":")
        key = _colour_name(*map(int, colour.split(",")))
    else:
        value, name, *_ = next(csv.reader([row])) if kind == "_classes.csv" else (str(number), row)
        key = _value_name(int(value))
    name = name.strip()
    return key, name.lower() if name.lower() in _BACKGROUND else name


def read_regions(path: Path) -> Regions:
    """Decode a mask and find its regions, both for each value and for all values together."""
    with open_image(path) as mask:
        ImageOps.exif_transpose(mask, in_place=True)
        window = _window(mask)
        shown, lossy = mask.crop(window), mask.format == "JPEG"
    marked, values = _marked_and_values(shown, lossy)
    edges = marked[0], marked[-1], marked[:, 0], marked[:, -1]
    inverted = shown.size == mask.size and all(edge.mean() > 0.9 for edge in edges)
    boxes, used = _region_boxes(marked, window), values[marked]
    distinct = (used[:1] if (used == used[:1]).all() else np.unique(used)).tolist()
    if lossy or len(distinct) > _MAX_VALUES:
        return Regions(*mask.size, boxes, None, False, inverted)
    if len(distinct) == 1:
        return Regions(*mask.size, boxes, [(_names(shown, distinct[0]), boxes)], False, inverted)
    void = _VOID if shown.mode == "P" else None
    areas = {value: marked & (values == value) for value in distinct if value != void}
    by_value = [
        (_names(shown, value), _region_boxes(area, window)) for value, area in areas.items()
    ]
    return Regions(*mask.size, boxes, by_value, sum(map(_is_solid, areas.values())) > 1, inverted)


def _value_name(value: int) -> str:
    """The class name of a grey value or palette index that has no other name."""
    return f"value_{value}"


def _colour_name(red: int, green: int, blue: int) -> str:
    """The class name of a colour that has no other name."""
    return f"colour_{red:02x}{green:02x}{blue:02x}"


def _window(mask: Image.Image) -> tuple[int, int, int, int]:
    """Looking only at the rectangle that is not black saves most of the time on a 4K mask."""
    if mask.mode in ("1", "L", "RGB", "P") and not any((mask.getpalette() or [])[:3]):
        return mask.getbbox() or (0, 0, 1, 1)
    return 0, 0, *mask.size


def _marked_and_values(mask: Image.Image, lossy: bool) -> tuple[np.ndarray, np.ndarray]:
    """Where the mask is not black, and each pixel's grey value, index or packed colour."""
    if len(mask.getbands()) > 1:
        red, green, blue = map(np.asarray, mask.convert("RGB").split())
        values = red.astype(np.uint32) << 16 | green.astype(np.uint32) << 8 | blue
        strength = np.maximum.reduce([red, green, blue])
    else:
        values = strength = np.asarray(mask)
    if mask.mode in ("RGBA", "LA") and mask.getextrema()[-1] == (0, 255):
        strength = np.asarray(mask.getchannel("A"))  # drawn on a transparent background
    elif mask.mode == "P" and (colours := _palette(mask))[1:].any():
        strength = colours.max(axis=1)[values]
    return strength > (max(_JPEG_NOISE, strength.max() // 2) if lossy else 0), values


def _palette(mask: Image.Image) -> np.ndarray:
    return np.array((mask.getpalette() or []) + [0] * 768, np.uint8)[:768].reshape(-1, 3)


def _names(mask: Image.Image, value: float) -> list[str]:
    """The names of a value by its number and by its colour, since a legend may use either."""
    value = int(value)
    if len(mask.getbands()) == 1:
        colour = _palette(mask)[value].tolist() if mask.mode == "P" else [value] * 3
        return [_value_name(value), _colour_name(*colour)]
    colour = list(value.to_bytes(3, "big"))
    return [_value_name(colour[0])] * (len(set(colour)) == 1) + [_colour_name(*colour)]


def _region_boxes(area: np.ndarray, window: tuple[int, ...]) -> Boxes:
    ys, xs = _without_gaps(area.max(axis=1)), _without_gaps(area.max(axis=0))
    squeezed = area[ys].take(xs, axis=1).view(np.uint8)
    x, y, width, height = cv2.connectedComponentsWithStats(squeezed, connectivity=8)[2][1:, :4].T
    corners = np.column_stack([xs[x], ys[y], xs[x + width - 1] + 1, ys[y + height - 1] + 1])
    return (corners + window[:2] * 2).tolist()


def _without_gaps(filled: np.ndarray) -> np.ndarray:
    """The rows or columns to label. They stay in pairs, by which OpenCV orders the regions."""
    pairs = np.logical_or.reduceat(filled, np.arange(0, len(filled), 2))
    kept = pairs | np.append(True, pairs[:-1])  # one empty pair keeps neighbours apart
    return np.flatnonzero(kept.repeat(2)[: len(filled)])


def _is_solid(area: np.ndarray) -> bool:
    inside = cv2.erode(area.view(np.uint8), np.ones((3, 3)), borderValue=0)
    return bool(inside.sum() >= _SOLID * area.sum())


FORMAT = LabelFormat("masks", _find, _read)
