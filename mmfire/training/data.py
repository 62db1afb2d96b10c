"""From a config's `data` section to images or clips, and to their split."""

import json
import logging
import tempfile
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from mmfire.data.clips import Clip, load_clips
from mmfire.data.dataset import SPLITS, ClassChanges, Dataset
from mmfire.data.loading import describe_problems, load_dataset
from mmfire.data.splits import SceneSplit, Split, SplitSettings, split_dataset
from mmfire.data.synthetic import is_synthetic, write_scenes
from mmfire.digests import digest
from mmfire.errors import DataError
from mmfire.media.frames import Frame
from mmfire.media.images import read_image
from mmfire.media.quality import common_kinds
from mmfire.smoke.settings import RATE_MODES
from mmfire.training.config import require_known_keys

logger = logging.getLogger(__name__)

FLAME = Path("data/flame")
_IMAGE_KEYS = ("paths", "negatives", "classes", "split", "despite_problems")
_CLIP_KEYS = ("paths", "negatives", "pace", "split")
_KIND_SAMPLES = 30  # so many pictures tell whether a data set is in colour, grey or thermal


def as_paths(value: Any) -> list[str]:
    """Return absolute paths, given one path, several, or None."""
    values = [value] if isinstance(value, str | Path) else value or []
    if "" in values:
        raise DataError("a data path is empty")
    return [str(Path(path).expanduser().absolute()) for path in values]


def source_names(paths: list[str]) -> tuple[list[str], bool]:
    """Return what a record may say of the data: its folders' names, and if any is synthetic."""
    return [Path(path).name for path in paths], any(is_synthetic(Path(path)) for path in paths)


def flame_paths() -> list[str]:
    """Return FLAME's path if it is in its place. A broken link counts, so that it is reported."""
    return as_paths(FLAME) if FLAME.exists() or FLAME.is_symlink() else []


def default_paths(scenes_folder: Path) -> list[str]:
    """Return the images to train on when no data is named: FLAME, or else generated scenes."""
    if paths := flame_paths():
        return paths
    logger.warning(
        "No --data was given and there is no %s, so this run uses SYNTHETIC scenes.\n"
        "It shows that mmfire works, but its model cannot find real fires.",
        FLAME,
    )
    return as_paths(write_scenes(scenes_folder))


def load_data(data: Mapping[str, Any], refresh: bool = False) -> Dataset:
    """Return the labelled images. They are read once for a whole run, or again with `refresh`."""
    if refresh:
        _load.cache_clear()
    require_known_keys("data", data, _IMAGE_KEYS)
    paths, negatives = (tuple(as_paths(data.get(key))) for key in ("paths", "negatives"))
    return _load(paths, negatives, json.dumps(data.get("classes")))


def load_split(data: Mapping[str, Any], refresh: bool = False) -> Split:
    """Return the labelled images, split for training, validation and testing."""
    try:
        settings = SplitSettings(**data.get("split", {}))
    except TypeError as error:
        raise DataError(f"data.split is wrong: {error}") from error
    return _split(load_data(data, refresh), settings)


def data_identity(split: Split) -> str:
    """Return a digest of the images and boxes of each split, wherever the files lie."""
    return digest([_content(getattr(split, name)) for name in SPLITS])


def picture_kinds(images: Dataset) -> list[str]:
    """Return the kinds of picture that are common in the images. A model judges only those."""
    samples = images.samples[:: len(images) // _KIND_SAMPLES + 1]
    return common_kinds(Frame.of(read_image(sample.path)) for sample in samples)


def clips_of(data: Mapping[str, Any]) -> list[Clip]:
    """Return the clips that a config's `data` section names."""
    require_known_keys("data", data, _CLIP_KEYS)
    if (mode := data.get("pace")) not in (None, *RATE_MODES):
        raise DataError(f"data.pace is {mode!r}, not one of {', '.join(RATE_MODES)}")
    clips = load_clips(as_paths(data["paths"]), as_paths(data.get("negatives")))
    return [clip for clip in clips if mode is None or clip.is_slow == (mode == "slow")]


def scene_split(settings: Mapping[str, Any]) -> SceneSplit:
    """Return the split of clips that `data.split` describes."""
    try:
        return SceneSplit(**settings)
    except TypeError as error:
        raise DataError(f"data.split is wrong: {error}") from error


def clips_note(data: Mapping[str, Any], clips: Sequence[Clip], split: SceneSplit) -> dict[str, Any]:
    """Return what a model's card says of its training clips. `unseen_clips` reads it."""
    sampled = clips[:: len(clips) // _KIND_SAMPLES + 1]
    frames = ([*islice(clip.frames(), 5)][-1] for clip in sampled)  # the first one may be black
    return {
        "data": source_names(data["paths"])[0],
        "synthetic": any(clip.synthetic for clip in clips),
        "clips": len(clips),
        "picture_kinds": common_kinds(frames),
        "scene_digests": sorted({digest(clip.scene) for clip in clips}),
        "split_settings": dict(vars(split)),
        "clip_digests": [clip.file_digest() for clip in clips],
    }


def unseen_clips(clips: Sequence[Clip], note: Mapping[str, Any]) -> list[Clip]:
    """Return the clips of scenes that a model was not trained on, even if scenes were renamed."""
    scenes, files = set(note["scene_digests"]), set(note["clip_digests"])
    seen = {
        clip.scene for clip in clips if digest(clip.scene) in scenes or clip.file_digest() in files
    }
    return [clip for clip in clips if clip.scene not in seen]


_split = lru_cache(maxsize=1)(split_dataset)  # a data set that was read again is a new key


@lru_cache(maxsize=1)
def _load(paths: tuple[str, ...], negatives: tuple[str, ...], classes: str) -> Dataset:
    found = paths or default_paths(Path(tempfile.mkdtemp("-mmfire")))
    dataset = load_dataset(found, negatives, ClassChanges.from_config(json.loads(classes)))
    for line in describe_problems(dataset.problems):
        logger.warning(line)
    return dataset


def _content(dataset: Dataset) -> list[Any]:
    rows = [
        [image.digest(), image.boxes.round(2).tolist(), image.labels.tolist(), image.crowd.tolist()]
        for image in dataset.samples
    ]
    unusual = [
        [number, image.weight, [*map(image.is_labelled_for, dataset.classes)]]
        for number, image in enumerate(dataset.samples)
        if image.weight != 1 or not all(map(image.is_labelled_for, dataset.classes))
    ]
    return [dataset.classes, rows, *unusual]
