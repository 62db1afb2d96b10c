"""FLAME's own layout: Images and Masks. Each 8-connected region of a mask is one fire."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from mmfire.data.formats.builder import Box, DatasetBuilder, LabelError
from mmfire.data.formats.layout import Layout
from mmfire.data.formats.pairing import labelled_images
from mmfire.data.images import open_image, read_header
from mmfire.data.parallel import parallel_map
from mmfire.errors import UnreadableImageError

_JPEG_NOISE = 32


def label_files(layout: Layout) -> list[Path]:
    return [image for image in layout.images if {"masks", "mask"} & set(layout.folders_of(image))]


def read(layout: Layout, labels: list[Path], builder: DatasetBuilder) -> None:
    masks = set(labels)
    parts = {image: layout.part_of(image) for image in layout.images if image not in masks}
    pairs = list(labelled_images(list(parts), labels, parts, builder))
    for (image, mask), boxes in zip(pairs, parallel_map(_read_pair, pairs), strict=True):
        if isinstance(boxes, Exception):
            builder.report_bad_labels(mask, boxes)
        else:
            builder.add(image, boxes, label_file=mask, part=parts[image])


def _read_pair(pair: tuple[Path, Path]) -> list[Box] | Exception:
    image, mask = pair
    try:
        header = read_header(image)
        with open_image(mask) as opened:
            fire = _fire_pixels(opened)
    except UnreadableImageError as error:
        return error
    if fire.shape != (header.height, header.width):
        return LabelError(
            f"the mask has {fire.shape[1]}x{fire.shape[0]} pixels, "
            f"but its image has {header.width}x{header.height}"
        )
    # Labelling only the rectangle that holds fire saves most of the time on a 4K mask.
    left, top, width, height = cv2.boundingRect(fire)
    if not width:
        return []
    window = fire[top : top + height, left : left + width]
    regions = cv2.connectedComponentsWithStats(window, connectivity=8)[2][1:, :4].tolist()
    return [Box("fire", (left + x, top + y, left + x + w, top + y + h)) for x, y, w, h in regions]


def _fire_pixels(mask: Image.Image) -> np.ndarray:
    """(H, W) uint8, 1 wherever the mask is not black."""
    if mask.mode == "P" and not any((mask.getpalette() or [])[3:]):
        values = np.asarray(mask)  # indices with no colours to go by
    elif len(mask.getbands()) > 1 or mask.mode == "P":
        values = np.maximum.reduce([np.asarray(band) for band in mask.convert("RGB").split()])
    else:
        values = np.asarray(mask)
    floor = max(_JPEG_NOISE, values.max() // 2) if mask.format == "JPEG" else 0
    return (values > floor).view(np.uint8)
