"""Reading photo and video files as frames, each with its number and time.

A recording is one video file, or image files in their order. A photo gives a frame for each page,
with its temperatures if it is radiometric.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timezone
from functools import cache
from pathlib import Path
from typing import cast

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageFile
from PIL.MpoImagePlugin import MpoImageFile
from PIL.TiffImagePlugin import TiffImageFile

from mmfire.errors import UnreadableImageError, UnsupportedImageError
from mmfire.media.files import check_readable, is_video
from mmfire.media.frames import Frame, Size, SkippedFrame, UnreadFrame
from mmfire.media.images import (
    decode_page,
    header_of,
    jpeg_reduction,
    open_image,
    read_raw,
    resized,
    upright,
)
from mmfire.media.sampling import sample_frames
from mmfire.media.thermal import NO_TEMPERATURES, has_thermal_name, is_thermal, read_temperatures
from mmfire.parallel import read_ahead

_DATE = re.compile(r"(?<!\d)(20\d\d)\D?(\d\d)\D?(\d\d)\D{0,4}(\d\d)\D?(\d\d)(?:\D?(\d\d))?")
_COUNTER = re.compile(r"\D0{3,}1$")  # 20240701_0001 is likelier a count than a time of day
_UNIX = re.compile(r"(?<!\d)(1\d{9})(\d{3})?(?!\d)")  # seconds, or milliseconds

_SUBFILE_TYPE, _REDUCED_OR_MASK = 254, 0b101  # a TIFF tag, and two of its flags
_MP_ENTRIES = 0xB002  # the tag that lists the images of an MPO file


def group_recordings(files: Iterable[Path]) -> list[list[Path]]:
    """Each video by itself, and the images of each folder together."""
    recordings: dict[Path, list[Path]] = defaultdict(list)
    for file in files:
        recordings[file if is_video(file) else file.parent].append(file)
    return list(recordings.values())


def read_recording(
    files: Sequence[Path], fps: float | None = None, dated: bool = False
) -> Iterator[Frame | UnreadFrame]:
    """Every frame of a recording. What cannot be read gives an UnreadFrame, and no error.

    `fps` gives image files their times, and replaces those of a video, such as a time-lapse.
    Without it, `dated` takes the times of image files from their names or tags.
    """
    if is_video(files[0]):
        return cast(Iterator[Frame | UnreadFrame], _video_frames(files[0], fps, sparse=False))
    return read_ahead(_image_frames(files, fps, frame_times(files) if dated and not fps else None))


def sample_video(
    path: Path, fps: float | None = None
) -> Iterator[Frame | SkippedFrame | UnreadFrame]:
    """Like `read_recording` for a video, with only as many frames as its movement calls for."""
    return sample_frames(_video_frames(path, fps, sparse=not fps))


def read_photo(path: Path, lazy: bool = False) -> Iterator[Frame | UnreadFrame]:
    """Each page of an image file, numbered from 0. A fault ends them with an UnreadFrame.

    With `lazy`, a JPEG is decoded only when its pixels are asked for, and no larger than needed.
    If it is damaged, `Frame.pixels` then raises UnreadableImageError.
    """
    count = 0
    try:
        for frame in _pages(path, lazy):
            yield replace(frame, number=count)
            count += 1
    except (UnreadableImageError, UnsupportedImageError) as error:
        yield UnreadFrame(str(path), count, error)


def _image_frames(
    files: Sequence[Path], fps: float | None, times: list[float] | None
) -> Iterator[Frame | UnreadFrame]:
    pages = ((index, page) for index, file in enumerate(files) for page in read_photo(file))
    for number, (index, page) in enumerate(pages):
        if isinstance(page, UnreadFrame):
            yield page._replace(number=number)
        else:
            time = number / fps if fps else times[index] if times else None
            yield replace(page, number=number, time=time)


def _video_frames(
    path: Path, fps: float | None, sparse: bool
) -> Iterator[Frame | SkippedFrame | UnreadFrame]:
    from mmfire.media.video import read_video, read_video_sparsely  # slow to load

    count = 0
    try:
        if has_thermal_name(path):
            raise UnsupportedImageError(f"{path}: {NO_TEMPERATURES}")
        for frame in read_video_sparsely(path) if sparse else read_video(path):
            count += 1
            retimed = fps and isinstance(frame, Frame) and replace(frame, time=frame.number / fps)
            yield retimed or frame
    except (UnreadableImageError, UnsupportedImageError) as error:
        yield UnreadFrame(str(path), count, error)


def frame_times(files: Sequence[Path]) -> list[float] | None:
    """Seconds since the first, if the pictures tell them and are in their order."""
    for stamp_of in (_in_tags,) if _COUNTER.search(files[0].stem) else (_in_name, _in_tags):
        if any(map(stamp_of, files[:3])) and (times := _times([*map(stamp_of, files)])):
            return times
    return None


def _times(stamps: list[float | None]) -> list[float] | None:
    """A stray file without a stamp gets one between its neighbours'."""
    known = {number: stamp for number, stamp in enumerate(stamps) if stamp}
    times = np.interp(range(len(stamps)), [*known], [*known.values()])
    distinct, first, stamp_index, sharing = np.unique(times, True, True, True)
    if 2 * len(known) <= len(stamps) or len(distinct) < 2 or (np.diff(times) < 0).any():
        return None
    step = np.median(np.diff(distinct))
    if step > 1 and np.median(sharing) >= 2:  # the time at which a recording began, and a counter
        return None
    # Frames within one second share a stamp, and are spread over it.
    within = (np.arange(len(times)) - first[stamp_index]) / sharing[stamp_index] * min(step, 1)
    return (times - times[0] + within).tolist()


def _in_name(file: Path) -> float | None:
    if unix := _UNIX.search(file.stem):
        return float(f"{unix[1]}.{unix[2] or 0}")
    return _date(file.stem)


def _in_tags(file: Path) -> float | None:
    with suppress(UnreadableImageError), open_image(file) as image:
        tags = Image.Image.getexif(image).get_ifd(ExifTags.IFD.Exif)
        return _date(str(tags.get(ExifTags.Base.DateTimeOriginal)))
    return None


def _date(text: str) -> float | None:
    if found := _DATE.search(text):
        year, month, day, hour, minute, second = map(int, found.groups("0"))
        with suppress(ValueError):
            return datetime(year, month, day, hour, minute, second, tzinfo=timezone.utc).timestamp()
    return None


def _pages(path: Path, lazy: bool) -> Iterator[Frame]:
    check_readable(path)
    if (developed := read_raw(path)) is not None:
        yield Frame.of(developed, str(path))
        return
    with open_image(path) as image:
        pages = _page_numbers(image)
    with open_image(path) as image:  # again, since a failed seek leaves an image unusable
        for page in pages:
            image.seek(page)
            if is_thermal(image, path):
                yield _thermal_frame(image, path)
            elif lazy and not page and image.format in ("JPEG", "MPO"):
                yield _lazy_jpeg(path, header_of(image)[:2])
            else:
                yield Frame.of(decode_page(image), str(path))


def _page_numbers(image: ImageFile.ImageFile) -> list[int]:
    """Without the thumbnails, masks and HDR gain maps that files keep beside their pictures."""
    if isinstance(image, MpoImageFile):
        return [0, *_further_views(image)]
    pages = list(range(getattr(image, "n_frames", 1)))
    if isinstance(image, TiffImageFile):
        return [page for page in pages if _is_full_page(image, page)] or [0]
    return pages


def _is_full_page(image: TiffImageFile, page: int) -> bool:
    image.seek(page)
    return not image.tag_v2.get(_SUBFILE_TYPE, 0) & _REDUCED_OR_MASK


def _further_views(image: MpoImageFile) -> Iterator[int]:
    first = image.size, image.mode
    for page, entry in enumerate((image.mpinfo or {})[_MP_ENTRIES]):
        if page and "Thumbnail" not in entry["Attribute"]["MPType"]:
            # Editors often drop a phone's gain map, but keep the list that names it.
            with suppress(ValueError, SyntaxError, OSError):
                image.seek(page)
                if (image.size, image.mode) == first:
                    yield page


def _lazy_jpeg(path: Path, full_size: Size) -> Frame:
    @cache
    def decoded(reduction: int) -> np.ndarray:
        with open_image(path) as image:
            return decode_page(image, reduction)

    def pixels(size: Size) -> np.ndarray:
        return resized(decoded(min(map(jpeg_reduction, full_size, size))), size)

    return Frame(str(path), full_size, pixels)


def _thermal_frame(image: ImageFile.ImageFile, path: Path) -> Frame:
    celsius = read_temperatures(image, path)
    if image.format in ("JPEG", "MPO"):
        celsius, rgb = upright(celsius, header_of(image).orientation), decode_page(image)
    else:  # shown as white-hot; a fire must not leave the rest of the picture black
        shown = np.nan_to_num(celsius, nan=np.nanmin(celsius))
        cold, hot = np.percentile(shown, [1, 99.9])
        grey = np.interp(shown, [cold, max(hot, cold + 10)], [0, 1]) ** 0.5
        rgb = cv2.cvtColor((255 * grey).astype(np.uint8), cv2.COLOR_GRAY2RGB)
    return replace(Frame.of(rgb, str(path)), temperatures=celsius)
