"""Finding the user's files, in the order a person would list them."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp"}
_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}


def natural_key(path: Path) -> list[int | str]:
    """Sorts image_9 before image_10, which for video frames is their order in time."""
    pieces = re.split(r"([0-9]+)", path.as_posix().casefold())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)]


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def list_files(folder: Path) -> list[Path]:
    """Every file below `folder`, through links, without hidden and system files."""
    return sorted(_walk(folder, frozenset()), key=lambda path: (natural_key(path), path))


def _walk(folder: Path, ancestors: frozenset[Path]) -> Iterator[Path]:
    real = folder.resolve()
    if real in ancestors:  # a link that loops
        return
    for entry in list(os.scandir(folder)):
        if entry.name.startswith(".") or entry.name in _SYSTEM_FOLDERS:
            continue
        if entry.is_dir():
            yield from _walk(Path(entry.path), ancestors | {real})
        else:
            yield Path(entry.path)
