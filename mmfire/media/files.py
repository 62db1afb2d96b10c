"""Finding the user's files, in the order a person would list them."""

import logging
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mmfire.errors import MmfireError, UnreadableImageError

logger = logging.getLogger(__name__)


def _suffixes(names: str) -> set[str]:
    return {f".{name}" for name in names.split()}


IMAGE_SUFFIXES = _suffixes(
    "jpg jpeg jpe jfif mpo png apng bmp tif tiff webp gif heic heif hif avif jp2 ppm pgm pnm"
)
VIDEO_SUFFIXES = _suffixes(
    "mp4 mov avi mkv m4v webm mpg mpeg m1v m2v wmv asf ts mts m2ts m2t mxf flv f4v 3gp 3g2 ogv vob "
    "dav dv y4m ivf mjpeg mjpg 264 265 h264 h265 hevc"
)
_RAW_SUFFIXES = _suffixes("dng cr2 cr3 crw nef nrw arw srf sr2 raf orf rw2 pef srw 3fr iiq gpr")
# What cameras, editors and mmfire itself leave beside pictures. None holds a picture of its own.
_SIDE_SUFFIXES = _suffixes(
    "srt lrf lrv thm scr aae xmp mrk nav obs rtk bin db ini log txt md csv json jsonl xml yaml "
    "yml toml html kml kmz gpx geojson tfw jgw prj partial pth onnx py"
)
_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}
_NUMBER = re.compile(r"([0-9]+)")
MOST_DEPTH = 40  # folders within folders


def natural_key(path: Path | str) -> list[int | str]:
    """Sorts image_9 before image_10, which for video frames is their order in time."""
    pieces: list[Any] = _NUMBER.split(str(path).replace(os.sep, "/").casefold())
    pieces[1::2] = map(int, pieces[1::2])
    return pieces


def absolute_path(path: Path) -> Path:
    """The full path without "..". Unlike `Path.resolve`, it keeps the names of links."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def is_image(path: Path) -> bool:
    """Whether the suffix is that of an image other than camera RAW."""
    return path.suffix.lower() in IMAGE_SUFFIXES


def is_raw(path: Path) -> bool:
    """Whether the suffix is that of a camera RAW photo."""
    return path.suffix.lower() in _RAW_SUFFIXES


def is_video(path: Path) -> bool:
    """Whether the suffix is that of a video."""
    return path.suffix.lower() in VIDEO_SUFFIXES


def is_side_file(path: Path) -> bool:
    """Whether the suffix is that of telemetry, labels, a preview or another known side file."""
    return path.suffix.lower() in _SIDE_SUFFIXES


def list_sources(source: Path) -> list[Path]:
    """The file itself, or everything below a folder but side files.

    Unknown files, broken links and folders that cannot be opened are listed too, so that they get
    reported as not checked.
    """
    if not source.exists():
        raise MmfireError(f"{source} does not exist")
    if not source.is_dir():
        return [source]
    paths = [path for path, _ in _list_entries(source) if not is_side_file(path)]
    if not paths:
        raise MmfireError(f"{source} holds no images or videos")
    return paths


def list_files(folder: Path) -> list[Path]:
    """Every file below `folder`, through links, without hidden and system files.

    A folder in it that cannot be opened is named in a warning.
    """
    files = []
    for path, is_file in _list_entries(folder):
        if is_file or (path.is_symlink() and not path.exists()):  # its reader names a broken link
            files.append(path)
        else:
            logger.warning("%s: %s", path, _why_unreadable(path))
    return files


def check_readable(path: Path) -> None:
    """Raise UnreadableImageError, naming the cause, unless `path` leads to an ordinary file."""
    if cause := _why_unreadable(path):
        raise UnreadableImageError(f"{path}: {cause}")


def _why_unreadable(path: Path) -> str | None:
    try:
        mode = path.stat().st_mode
        if stat.S_ISDIR(mode):
            os.scandir(path).close()
    except OSError as error:
        return f"cannot be read: {error.strerror}"
    # Reading a pipe would never end.
    return None if stat.S_ISREG(mode) else "cannot be read: it is not an ordinary file"


def _list_entries(folder: Path) -> list[tuple[Path, bool]]:
    """Each path below `folder`, and whether it leads to an ordinary file."""
    try:
        found = sorted(_walk(folder), key=lambda entry: (natural_key(entry[0]), entry[0]))
    except OSError as error:
        raise MmfireError(f"{folder} cannot be read: {error.strerror}") from error
    return [(path, is_file) for _, path, is_file in found]


def _walk(
    folder: Path, prefix: str = "", ancestors: frozenset[Path] = frozenset()
) -> Iterator[tuple[str, Path, bool]]:
    """A folder that cannot be opened is an entry itself."""
    real = folder.resolve()
    if real in ancestors:  # a link back to a folder above, whose files are listed anyway
        return
    if len(ancestors) > MOST_DEPTH:
        raise MmfireError(f"{folder} lies more than {MOST_DEPTH} folders deep")
    for entry in list(os.scandir(folder)):
        if entry.name.startswith(".") or entry.name in _SYSTEM_FOLDERS:
            continue
        name, path = prefix + entry.name, folder / entry.name
        try:
            if entry.is_dir():
                yield from _walk(path, f"{name}/", ancestors | {real})
            else:
                yield name, path, entry.is_file()
        except OSError:
            yield name, path, False
