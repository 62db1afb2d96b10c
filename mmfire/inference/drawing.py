"""Boxes drawn on pictures."""

from pathlib import Path, PurePath

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mmfire.data.folders import is_image, is_video
from mmfire.inference.result import Detections

# Neither is a colour of flames or forest.
FOUND_COLOUR = (0, 229, 255)
TRUTH_COLOUR = (255, 0, 255)


def draw(
    pixels: np.ndarray,
    found: Detections,
    truth: np.ndarray | None = None,
    caption: str | None = None,
) -> np.ndarray:
    """A copy of RGB `pixels` with detections in cyan and, if given, true boxes in magenta."""
    image = Image.fromarray(pixels)
    canvas = ImageDraw.Draw(image)
    line = max(1, round(max(image.size) / 1000))
    font = ImageFont.load_default(size=max(11, 8 * line))
    for box in [] if truth is None else truth.tolist():
        canvas.rectangle(box, outline=TRUTH_COLOUR, width=line)
    for (x1, y1, x2, y2), score, label in reversed(list(found)):  # the best ends up on top
        canvas.rectangle((x1, y1, x2, y2), outline=FOUND_COLOUR, width=line)
        text = f"{label} {score:.2f}"
        width, height = font.getbbox(text)[2:]
        corner = (max(0, min(x1, image.width - width)), y1 - height - line if y1 > height else y2)
        canvas.text(corner, text, FOUND_COLOUR, font, stroke_width=line, stroke_fill="black")
    legend = [] if truth is None else [("truth", TRUTH_COLOUR), ("found", FOUND_COLOUR)]
    for row, (text, colour) in enumerate([(caption, FOUND_COLOUR)] if caption else legend):
        corner = (4 * line, (4 + 12 * row) * line)
        canvas.text(corner, text, colour, font, stroke_width=line, stroke_fill="black")
    return np.asarray(image)


def picture_path(folder: Path, name: PurePath) -> Path:
    """Where the drawn copy of `name` goes. Its name differs, so it replaces no original."""
    path = folder / name
    if is_video(path):  # a.avi and a.mp4 must not share a copy
        stem = path.stem if path.suffix == ".mp4" else path.name.replace(".", "_")
        return path.with_name(f"{stem}_boxes.mp4")
    return path.with_name(f"{path.stem}_boxes{path.suffix if is_image(path) else '.jpg'}")
