"""The Python interface: `Detector(file)(image)`."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from mmfire.boxes import clip
from mmfire.data.folders import is_video, list_sources
from mmfire.data.images import read_image, shrink, to_rgb
from mmfire.data.parallel import parallel_map
from mmfire.errors import MmfireError, UnreadableImageError, UnsupportedImageError
from mmfire.inference.network import TorchNetwork
from mmfire.inference.result import Detections, FrameResult
from mmfire.model_file import ModelFile

PathLike = str | os.PathLike[str]


class Detector:
    """A trained model, ready to use.

    `threshold` is the lowest score reported; by default, the one chosen when it was trained.
    `device` and `precision` ("fp32" or "bf16") default to the fastest that the machine has.
    """

    def __init__(
        self,
        model: PathLike | ModelFile,
        *,
        threshold: float | None = None,
        device: str | None = None,
        precision: str = "auto",
    ) -> None:
        if not isinstance(model, ModelFile):
            model = ModelFile.load(Path(model).expanduser())
        self.card = model.card
        self.classes = tuple(self.card.classes)
        self.threshold = self.card.threshold if threshold is None else threshold
        if not 0 <= self.threshold <= 1:
            raise MmfireError(f"the threshold must be from 0 to 1, not {self.threshold}")
        self.network = TorchNetwork(model, device, precision)

    def __call__(self, image: PathLike | Image.Image | np.ndarray) -> Detections:
        """Find fires in an image file, a PIL image, or an (H, W, 3) uint8 array in RGB order."""
        return self.candidates(image).above(self.threshold)

    def candidates(self, image: PathLike | Image.Image | np.ndarray) -> Detections:
        """Like calling the detector, but with the boxes below the threshold too, best first."""
        pixels = _pixels(image)
        height, width = pixels.shape[:2]
        seen = shrink(pixels, self.card.frame_size)
        boxes, scores, labels = self.network(seen)
        boxes = boxes * np.tile([width / seen.shape[1], height / seen.shape[0]], 2)
        found = Detections(clip(boxes, width, height), scores.astype(float), labels, self.classes)
        return found.select(np.argsort(-scores, kind="stable"))

    def scan(self, source: PathLike | Iterable[PathLike]) -> Iterator[FrameResult]:
        """A result for a file, for each of several files, or for every image below a folder.

        A file that cannot be judged gets a result that says so, and the rest are processed.
        """
        if isinstance(source, str | os.PathLike):
            source = list_sources(Path(source))
        for path, pixels in parallel_map(_try_to_read, map(Path, source), threads=1):
            if isinstance(pixels, np.ndarray):
                yield FrameResult(str(path), detections=self(pixels), pixels=pixels)
            elif isinstance(pixels, UnsupportedImageError):
                yield FrameResult(str(path), "unsupported", reason=str(pixels))
            else:
                yield FrameResult(str(path), "unreadable", reason=str(pixels))


def _try_to_read(path: Path) -> tuple[Path, np.ndarray | MmfireError]:
    if is_video(path):
        return path, UnsupportedImageError(f"{path}: a video; only photos can be read")
    try:
        return path, read_image(path)
    except (UnreadableImageError, UnsupportedImageError) as error:
        return path, error


def _pixels(image: PathLike | Image.Image | np.ndarray) -> np.ndarray:
    if isinstance(image, Image.Image):
        return to_rgb(ImageOps.exif_transpose(image))
    if isinstance(image, str | os.PathLike):
        if Path(image).is_dir():
            raise MmfireError(f"{image} is a folder; use Detector.scan for a result per image")
        return read_image(Path(image))
    if not isinstance(image, np.ndarray):
        raise TypeError(
            f"expected a path, a PIL image or a NumPy array, not {type(image).__name__}"
        )
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3 or not image.size:
        raise ValueError(
            f"expected an (H, W, 3) uint8 array in RGB order, not {image.shape} {image.dtype}"
        )
    return image
