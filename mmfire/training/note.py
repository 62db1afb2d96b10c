"""The note of its training that a model file carries."""

from typing import Any

from mmengine.runner import Runner

from mmfire import __version__
from mmfire.data.splits import Split
from mmfire.data.synthetic import is_synthetic
from mmfire.hardware import processor_name


def training_note(runner: Runner) -> dict[str, Any]:
    """Names data by its folder only: a model file gets shared, and a full path is private."""
    loop = runner.train_loop
    split: Split = loop.dataloader.dataset.split
    return {
        "data": [source.name for source in split.train.sources],
        "synthetic": any(map(is_synthetic, split.train.sources)),
        "boxes": split.train.box_counts(),
        "split": split.summary(),
        "split_settings": vars(split.settings),
        "image_digests": [sample.digest() for sample in split.train.samples],
        "steps": runner.max_iters,
        "crops": runner.max_iters * loop.dataloader.batch_size * runner.world_size,
        "crop_size": loop.dataloader.dataset.size,
        "seed": int(runner.seed),
        "precision": loop.precision,
        "hardware": processor_name(),
        "mmfire": __version__,
    }
