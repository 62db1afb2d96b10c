"""What a run was: enough to tell it from another, and to describe it in its model file."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.runner import Runner

from mmfire import __version__
from mmfire.data.dataset import PARTS, Dataset
from mmfire.data.splits import Split
from mmfire.data.synthetic import is_synthetic
from mmfire.hardware import processor_name

_SECTIONS = ("model", "optim_wrapper", "param_scheduler", "custom_hooks", "randomness", "load_from")


def run_identity(cfg: Config, split: Split, processes: int) -> dict[str, str]:
    """A digest of each thing that decides a run's result. Where the files lie is not one."""
    crops = {key: value for key, value in cfg.train_dataloader.dataset.items() if key != "data"}
    sections = {
        **{f"{name} settings": cfg.get(name) for name in _SECTIONS},
        "crops": crops,
        "steps": cfg.train_cfg.get("max_iters"),
        "batches": [cfg.train_dataloader.batch_size, processes],
        "data": [_content(getattr(split, part)) for part in PARTS],
    }
    return {name: _digest(value) for name, value in sections.items()}


def changed_sections(before: Mapping[str, str], now: Mapping[str, str]) -> str:
    """The names of what differs, or "" if nothing does."""
    return ", ".join(name for name in now if before.get(name) != now[name])


def training_note(runner: Runner) -> dict[str, Any]:
    """Names data by its folder only: a model file gets shared, and a full path is private."""
    loop = runner.train_loop
    crops = loop.dataloader.dataset
    split: Split = crops.split
    sources: dict[Path, None] = dict.fromkeys(sample.source for sample in split.train.samples)
    synthetic = any(map(is_synthetic, sources))
    return {
        "data": [source.name for source in sources],
        "synthetic": synthetic,
        **(
            {"warning": "Trained on synthetic scenes; of no use on real fires."}
            if synthetic
            else {}
        ),
        "boxes": split.train.box_counts(),
        "split": split.summary(),
        "split_settings": vars(split.settings),
        "image_digests": [sample.digest() for sample in split.train.samples],
        "steps": runner.max_iters,
        "crops": runner.max_iters * loop.dataloader.batch_size * runner.world_size,
        "crop_size": crops.size,
        "seed": int(runner.seed),
        "precision": loop.precision,
        "hardware": processor_name(),
        "mmfire": __version__,
    }


def _content(dataset: Dataset) -> list[Any]:
    rows = [
        [
            sample.digest(),
            sample.boxes.round(2).tolist(),
            sample.labels.tolist(),
            sample.crowd.tolist(),
        ]
        for sample in dataset.samples
    ]
    return [dataset.classes, rows]


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=repr).encode()).hexdigest()[:16]
