"""Pascal VOC: an XML file per image. Coordinates are taken as written, with no shift by one."""

from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import ElementTree

from mmfire.data.formats.builder import Box, DatasetBuilder, LabelError
from mmfire.data.formats.layout import FileIndex, Layout, part_in_name, read_lines
from mmfire.data.formats.pairing import labelled_images

_NOT_PHOTOS = {"segmentationclass", "segmentationobject"}


def label_files(layout: Layout) -> list[Path]:
    files = layout.with_suffix(".xml")
    images = FileIndex(layout.images)
    return files if any(images.namesakes(file.stem) for file in files) else []


def read(layout: Layout, labels: list[Path], builder: DatasetBuilder) -> None:
    images = [image for image in layout.images if not _NOT_PHOTOS & set(layout.folders_of(image))]
    listed = _listed_parts(layout)
    parts = {image: listed.get(image.stem) or layout.part_of(image) for image in images}
    for image, file in labelled_images(images, labels, parts, builder):
        try:
            root = ElementTree.fromstring(file.read_bytes())
            if root.tag != "annotation":
                raise LabelError(f"<{root.tag}> where Pascal VOC has <annotation>")
            boxes = [_box(item, number) for number, item in enumerate(root.findall("object"), 1)]
            width, height = (float(root.findtext(f"size/{s}") or 0) for s in ("width", "height"))
        except (ParseError, ValueError, LookupError) as error:
            builder.report_bad_labels(file, error)
        else:
            drawn_on = (width, height) if width > 0 and height > 0 else None
            builder.add(image, boxes, label_file=file, drawn_on=drawn_on, part=parts[image])


def _box(item: Element, number: int) -> Box:
    fields = ("name", "bndbox/xmin", "bndbox/ymin", "bndbox/xmax", "bndbox/ymax")
    texts = [(item.findtext(field) or "").strip() for field in fields]
    if not all(texts):
        raise LabelError(f"object {number} has no {fields[texts.index('')]}")
    x1, y1, x2, y2 = map(float, texts[1:])
    return Box(texts[0], (x1, y1, x2, y2), note=f" of object {number}")


def _listed_parts(layout: Layout) -> dict[str, str]:
    lists = {
        file.stem.lower(): file
        for file in layout.with_suffix(".txt")
        if layout.folders_of(file)[-2:] == ["imagesets", "main"]
    }
    return {
        row.strip(): part_in_name(name) or "train"
        for name in ("trainval", "train", "val", "test")  # a later list overrides an earlier one
        if name in lists
        for row in read_lines(lists[name])
    }
