"""Hooks for MMDetection's Runner: progress lines, checkpoints, and the start of fine-tuning."""

import logging
import time
from pathlib import Path
from typing import Any

from mmdet.registry import HOOKS
from mmengine.hooks import Hook
from mmengine.runner import CheckpointLoader, Runner
from torch import Tensor

from mmfire import __version__, bundled
from mmfire.data.splits import Split
from mmfire.data.synthetic import is_synthetic
from mmfire.errors import TrainingError
from mmfire.hardware import processor_name
from mmfire.model_file import ModelCard, ModelFile
from mmfire.model_file.card import class_meaning
from mmfire.models.building import safe_config
from mmfire.progress import Progress
from mmfire.renamed import registered_names
from mmfire.training.data import data_identity, picture_kinds
from mmfire.training.kinds import run_identity
from mmfire.training.loop import bare_model, finite_weights, require_finite_loss
from mmfire.training.work_dir import WorkDir

logger = logging.getLogger(__name__)


@HOOKS.register_module(registered_names("ProgressHook"))
class ProgressHook(Hook):
    """Logs the progress of a run, and stops the run as soon as its loss is not a number."""

    priority = "VERY_HIGH"  # before a checkpoint is written

    def before_train_epoch(self, runner: Runner) -> None:
        """Log the device and the schedule."""
        loop = runner.train_loop
        crops = loop.dataloader.dataset
        logger.info(
            f"Training on {loop.device.type} in {loop.precision}: {runner.max_iters} steps of "
            f"{loop.dataloader.batch_size * runner.world_size} crops of {crops.size} pixels, "
            f"cut from frames of at most {crops.frame_size} pixels"
        )
        self.progress = Progress("step", runner.max_iters)
        self.total, self.steps = 0.0, 0

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        """Check this step's loss, and log the mean loss from time to time."""
        loss = require_finite_loss(outputs, runner.iter + 1, _divergence_advice(runner))
        self.total, self.steps = self.total + loss, self.steps + 1
        if self.progress.update(runner.iter + 1, f"loss {self.total / self.steps:.3f}"):
            self.total, self.steps = 0.0, 0


@HOOKS.register_module()
class SafeCheckpointHook(Hook):
    """Keeps one checkpoint, written every `minutes`, every `interval` steps, and at the end.

    Unlike mmengine's checkpoints, it is written atomically and holds no Python objects.
    """

    priority = "VERY_LOW"

    def __init__(self, minutes: float = 2, interval: int | None = None) -> None:
        self.seconds, self.interval = 60 * minutes, interval

    def before_train(self, runner: Runner) -> None:
        """Prepare the model's card, and restore the checkpoint if the run is resumed."""
        crops = runner.train_loop.dataloader.dataset
        self.folder = WorkDir(Path(runner.work_dir))
        self.identity = run_identity(runner.cfg, data_identity(crops.split), runner.world_size)
        self.card = ModelCard(
            safe_config(runner.cfg.model),  # now, so that a config it refuses costs no training
            list(crops.metainfo["classes"]),
            crops.frame_size,
            training=_training_note(runner),
            scales=crops.scales,
        )
        self.saved_at = self.started = time.monotonic()
        if runner.cfg.get("resume") and self.folder.checkpoint.exists():
            self._restore(runner)

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        """Write the checkpoint if one is due."""
        step = runner.iter + 1
        due = time.monotonic() - self.saved_at >= self.seconds
        if due or step == runner.max_iters or (self.interval and step % self.interval == 0):
            if runner.rank == 0:
                self._save(runner, step)
            self.saved_at = time.monotonic()

    def _save(self, runner: Runner, step: int) -> None:
        state = {
            "state_dict": finite_weights(bare_model(runner), step, _divergence_advice(runner)),
            "identity": self.identity,
            "step": step,
            "seconds": time.monotonic() - self.started,
            "optimizer": runner.optim_wrapper.state_dict(),
            "schedulers": [scheduler.state_dict() for scheduler in runner.param_schedulers or ()],
        }
        runner.call_hook("before_save_checkpoint", checkpoint=state)  # EMAHook adds its average
        ModelFile(self.card, state.pop("state_dict"), state).save(self.folder.checkpoint)

    def _restore(self, runner: Runner) -> None:
        saved = self.folder.read_checkpoint(self.identity)
        state = {**(saved.progress or {}), "state_dict": saved.weights}
        note = saved.card.training
        if note["steps"] != runner.max_iters:  # the batch size follows the device
            batch_size = note["crops"] // note["steps"] // runner.world_size
            raise TrainingError(
                f"cannot resume {self.folder.checkpoint} on this device: that run took "
                f"{batch_size} crops a step, on {note['hardware']}"
            )
        runner.call_hook("after_load_checkpoint", checkpoint=state)
        bare_model(runner).load_state_dict(state["state_dict"])
        runner.optim_wrapper.load_state_dict(state["optimizer"])
        schedulers = zip(runner.param_schedulers or (), state["schedulers"], strict=True)
        for scheduler, scheduler_state in schedulers:
            scheduler.load_state_dict(scheduler_state)
        runner.train_loop.start_at(state["step"])
        runner.optim_wrapper.initialize_count_status(runner.model, runner.iter, runner.max_iters)
        self.started -= state["seconds"]
        logger.info("Resuming after step %d", runner.iter)


class KeepKnownClasses(Hook):
    """Keeps the weights of known classes when a model is fine-tuned with more or fewer classes.

    mmengine starts any layer of another size anew, so the model would forget fire on meeting smoke.
    """

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict[str, Any]) -> None:
        """Rearrange the class rows of the checkpoint's weights for the new classes, in place."""
        known = checkpoint.get("meta", {}).get("dataset_meta", {}).get("classes")
        if not known:
            return
        weights, model = checkpoint["state_dict"], bare_model(runner)
        old = [class_meaning(name) for name in known]
        new = [class_meaning(name) for name in runner.train_dataloader.dataset.metainfo["classes"]]
        pairs = [(old.index(name), place) for place, name in enumerate(new) if name in old]
        for name, fresh in model.state_dict().items():
            given = weights.get(name, fresh)
            reordered = "bbox_head.scores." in name and bool(pairs)
            if (given.shape == fresh.shape and not reordered) or given.shape[1:] != fresh.shape[1:]:
                continue
            # A class has one row of scores, or four of box deltas. The background's row is last.
            for rows, background in ((1, 0), (1, 1), (4, 0)):
                sizes = [rows * len(classes) + background for classes in (old, new)]
                if sizes == [len(given), len(fresh)]:
                    kept = pairs + [(len(old), len(new))] * background
                    weights[name] = _with_rows(fresh, given, rows, kept)


@CheckpointLoader.register_scheme(prefixes=[r".*\.onnx$", f"{bundled.DEFAULT}$"])
def load_from_mmfire(name: str, map_location: Any = None) -> dict[str, Any]:
    """Let the `load_from` of MMDetection's own Runner name an ONNX file or the bundled model."""
    return ModelFile.load(bundled.model_path(name)).for_mmdetection()


def _with_rows(fresh: Tensor, given: Tensor, rows: int, pairs: list[tuple[int, int]]) -> Tensor:
    mixed = fresh.clone()
    for source, target in pairs:
        mixed.split(rows)[target].copy_(given.split(rows)[source])
    return mixed


def _training_note(runner: Runner) -> dict[str, Any]:
    """It names only the data's folder, because a model gets shared and a full path is private."""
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
        "picture_kinds": picture_kinds(split.train),
        "degrade": loop.dataloader.dataset.settings.degrade,  # if so, the model can judge grey
        "seed": int(runner.seed),
        "precision": loop.precision,
        "hardware": processor_name(loop.device),
        "mmfire": __version__,
    }


def _divergence_advice(runner: Runner) -> str:
    advice = "a lower learning rate (--cfg-options optim_wrapper.optimizer.lr=...)"
    if runner.train_loop.precision == "fp16":  # its numbers overflow above 65504
        advice += ", or with train_cfg.precision=fp32"
    return advice
