"""Checking a data set's image files: first their headers and endings, then their pixels."""

import math
import os
import zlib
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import simplejpeg

from mmfire.cache import FileCache
from mmfire.data.dataset import Dataset, Problem
from mmfire.data.duplicates import SIDE, fingerprints
from mmfire.errors import UnreadableImageError, UnsupportedImageError
from mmfire.media.images import (
    Header,
    jpeg_reduction,
    read_header,
    read_image,
    resized,
    shrink,
    upright,
)
from mmfire.parallel import THREADS
from mmfire.progress import Progress

UNUSABLE = (UnreadableImageError, UnsupportedImageError, OSError)
_TAIL_BYTES = 4096
_END_MARKERS = b"\xff\xd9", b"IEND\xaeB`\x82"  # of JPEG and of PNG
_BATCH_BYTES = 500_000  # small files are decoded in batches, since each task costs Python time
_DECODED_SIDE = 128  # pixels; a thumbnail is made from a picture of this size


class _FileInfo(NamedTuple):
    width: int
    height: int
    orientation: int
    size: int  # in bytes
    tail_checksum: int
    has_end_marker: bool
    thumbnail: str | None = None  # in hexadecimal


class Inspector:
    """Reads what is needed from each image below `root`, and caches it until the file changes.

    Unless `decode` is set, an image that ends as a JPEG or PNG should is not decoded. Other threads
    decode an image as soon as its header has been read, while the caller goes on reading labels.
    Call `close` at the end.
    """

    def __init__(self, root: Path, decode: bool) -> None:
        self._decode, self._cache = decode, FileCache("images", 3, root)
        self._infos: dict[Path, _FileInfo] = {}
        self._problems: dict[Path, Problem] = {}  # of the images that could not be decoded
        self._pool = ThreadPoolExecutor(THREADS)
        self._batches: dict[Future[None], int] = {}  # with the number of images in each
        self._next_batch: list[Path] = []
        self._next_batch_bytes = 0

    def header(self, path: Path) -> Header:
        """The size and orientation of an image. Raises one of UNUSABLE."""
        if not (info := self._infos.get(path)):
            cached = self._cache.get(path)
            info = self._infos[path] = _FileInfo(*cached) if cached else _read_info(path)
            if not cached:
                self._cache.put(path, info)
            if self._needs_pixels(info) and not info.thumbnail:
                self._next_batch.append(path)
                self._next_batch_bytes += info.size
                if self._next_batch_bytes >= _BATCH_BYTES:
                    self._start_batch()
        return Header(*info[:3])

    def verified(self, dataset: Dataset) -> Dataset:
        """The undamaged images, with their fingerprints. Call `header` for each of them first."""
        self._finish_decoding()
        problems = [self._problems[s.path] for s in dataset.samples if s.path in self._problems]
        intact = [sample for sample in dataset.samples if sample.path not in self._problems]
        infos = [self._infos[sample.path] for sample in intact]
        digits = "".join(str(info.thumbnail) for info in infos if self._needs_pixels(info))
        vectors = iter(fingerprints(np.frombuffer(bytes.fromhex(digits), np.uint8)))
        samples = tuple(
            replace(
                sample,
                fingerprint=next(vectors) if self._needs_pixels(info) else None,
                tail=(info.size, info.tail_checksum),
            )
            for sample, info in zip(intact, infos, strict=True)
        )
        return Dataset(dataset.classes, samples, (*dataset.problems, *problems))

    def close(self) -> None:
        """Stop decoding and save the cache, so that an interrupted check can go on next time."""
        self._pool.shutdown(cancel_futures=True)
        self._cache.save()

    def _needs_pixels(self, info: _FileInfo) -> bool:
        return self._decode or not info.has_end_marker

    def _start_batch(self) -> None:
        if paths := self._next_batch:
            self._batches[self._pool.submit(self._make_thumbnails, paths)] = len(paths)
            self._next_batch, self._next_batch_bytes = [], 0

    def _make_thumbnails(self, paths: list[Path]) -> None:
        for path in paths:
            info = self._infos[path]
            try:
                thumbnail = read_thumbnail(path, Header(*info[:3]))
            except UNUSABLE as error:
                self._problems[path] = image_problem(path, error)
            else:
                self._infos[path] = info._replace(thumbnail=thumbnail.tobytes().hex())
                self._cache.put(path, self._infos[path])

    def _finish_decoding(self) -> None:
        self._start_batch()
        unfinished = {batch: count for batch, count in self._batches.items() if not batch.done()}
        progress, done = Progress("image", sum(unfinished.values())), 0
        for batch in self._batches:
            batch.result()  # raises any unexpected error
            if batch in unfinished:
                done += unfinished[batch]
                progress.update(done)


def read_thumbnail(path: Path, header: Header) -> np.ndarray:
    """The upright picture as (16, 16) grey pixels. Raises one of UNUSABLE for a damaged file."""
    grey = _read_small_jpeg(path, header)
    if grey is None:
        grey = cv2.cvtColor(read_image(path, _DECODED_SIDE), cv2.COLOR_RGB2GRAY)
    return resized(shrink(grey, _DECODED_SIDE), (SIDE, SIDE))


def image_problem(image: Path, error: Exception) -> Problem:
    """The problem that reports an image which raised one of UNUSABLE."""
    cause = getattr(error, "strerror", None) or str(error).removeprefix(f"{image}: ")
    return Problem("unreadable_image", str(image), f"{cause}; the image is left out")


def _read_small_jpeg(path: Path, header: Header) -> np.ndarray | None:
    """Decode no colour and little detail. None unless the file is a JPEG without any flaw."""
    if path.suffix.lower() not in (".jpg", ".jpeg"):
        return None
    data = path.read_bytes()
    with suppress(ValueError):
        height, width, colour_space, _ = simplejpeg.decode_jpeg_header(data)
        if colour_space in ("YCbCr", "Gray"):
            reduction = jpeg_reduction(max(width, height), _DECODED_SIDE)
            width, height = math.ceil(width / reduction), math.ceil(height / reduction)
            grey = simplejpeg.decode_jpeg(data, "GRAY", min_width=width, min_height=height)
            return upright(grey[..., 0], header.orientation)
    return None


def _read_info(path: Path) -> _FileInfo:
    header = read_header(path)
    with path.open("rb", buffering=0) as stream:
        size = stream.seek(0, os.SEEK_END)
        stream.seek(max(0, size - _TAIL_BYTES))
        tail = stream.read(_TAIL_BYTES)
    return _FileInfo(*header, size, zlib.crc32(tail), tail.endswith(_END_MARKERS))
