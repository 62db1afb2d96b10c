"""The training loop, with the batch size, learning rate, precision and workers for its device.

A step depends only on the seed and the step's number, so a resumed run is exact.
"""

import logging
import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from mmdet.registry import DATASETS, LOOPS, OPTIM_WRAPPERS
from mmengine.model import is_model_wrapper
from mmengine.optim import OptimWrapper
from mmengine.runner import IterBasedTrainLoop, Runner
from torch import Tensor, nn

from mmfire.data.frame_pool import SHARDS
from mmfire.errors import TrainingError
from mmfire.hardware import choose_precision
from mmfire.models.compact import CompactDetector
from mmfire.models.precision import accelerate
from mmfire.models.preprocessor import FramePreprocessor
from mmfire.models.unlabelled_classes import ignore_unlabelled_classes
from mmfire.training.kinds import CPU_BATCH_SIZE

logger = logging.getLogger(__name__)

_LARGEST_BATCH = 32
_FEWEST_STEPS = 1000  # a larger batch cannot make up for too few steps
# MMDetection's model zoo lists 4 GB for Faster R-CNN R50-FPN in fp32 on two images of about one
# megapixel each. This allows twice as much.
_GPU_BYTES_PER_PIXEL = 4000


@LOOPS.register_module()
class CropLoop(IterBasedTrainLoop):
    """Trains on an endless series of crops.

    Args:
        dataloader: Its `batch_size` and `num_workers` follow the device if they are None.
        max_iters: The number of steps. None shows each of the dataset's crops once.
        val_interval: Run MMDetection's validation loop after every so many steps.
        precision: "fp32", "bf16", "fp16", or "auto" for the fastest one that the device has.
        cpu_batch_size: The batch size on a CPU, for which the config's learning rate is meant.
    """

    def __init__(
        self,
        runner: Runner,
        dataloader: dict[str, Any],
        max_iters: int | None = None,
        val_interval: int | None = None,
        precision: str = "auto",
        cpu_batch_size: int = CPU_BATCH_SIZE,
    ) -> None:
        self.device = next(runner.model.parameters()).device
        self.precision = choose_precision(self.device, precision, training=True)
        crops = DATASETS.build(dataloader["dataset"])
        dataloader = {**dataloader, "dataset": crops}
        # The Runner builds the optimiser after the loop, so its config can still be changed.
        if dataloader.get("batch_size") is None:
            batch_size = cpu_batch_size
            if not max_iters:  # with a fixed number of steps, a larger batch would be a longer run
                share = len(crops) // runner.world_size
                batch_size = choose_batch_size(self.device, cpu_batch_size, share, crops.size)
            dataloader["batch_size"] = batch_size
            _scale_learning_rate(runner, batch_size / cpu_batch_size)
        if self.precision == "fp16" and runner.optim_wrapper.get("type") in (None, "OptimWrapper"):
            runner.optim_wrapper["type"] = LossScalingOptimWrapper.__name__
        if dataloader.get("num_workers") is None:
            dataloader["num_workers"] = choose_worker_count(self.device)
        if dataloader["num_workers"] and crops.miner:
            # The miner runs in OpenVINO, which hangs in a fork of a process that has used it.
            dataloader.setdefault("multiprocessing_context", "spawn")
        super().__init__(runner, dataloader, max_iters or 1, val_interval=val_interval or 0)
        del self.dataloader_iterator  # `run` makes it, once it is known where to start
        if not max_iters:
            self._max_iters = math.ceil(len(self.dataloader.sampler) / self.dataloader.batch_size)

    def start_at(self, step: int) -> None:
        """Go on after `step` finished steps."""
        self._iter = step
        self.runner.message_hub.update_info("iter", step)

    def run(self) -> nn.Module:
        """Train to the last step and return the model."""
        runner = self.runner
        self._prepare(bare_model(runner))
        runner.call_hook("before_train")
        runner.call_hook("before_train_epoch")
        sampler = self.dataloader.sampler
        sampler.start, sampler.batch_size = self._iter, self.dataloader.batch_size
        batches = iter(self.dataloader)
        runner.model.train()
        while self._iter < self._max_iters and not self.stop_training:
            batch = next(batches)
            self._reseed()
            self.run_iter(batch)
            if self.val_interval and self._iter % self.val_interval == 0:
                runner.val_loop.run()
                runner.model.train()
        runner.call_hook("after_train_epoch")
        runner.call_hook("after_train")
        return runner.model

    def _prepare(self, model: Any) -> None:
        crops = self.dataloader.dataset
        if isinstance(model.data_preprocessor, FramePreprocessor):
            model.data_preprocessor.frame_size.fill_(crops.frame_size)
        images = crops.images
        complete = [all(map(sample.is_labelled_for, images.classes)) for sample in images.samples]
        if not (any(complete) or isinstance(model, CompactDetector)):
            raise TrainingError(
                "no source labels every class, so this model could not learn what is background. "
                "Add photos without fire (--negatives), or keep fewer classes (--classes)"
            )
        if not all(complete):
            ignore_unlabelled_classes(model)
        accelerate(model, self.device, self.precision)

    def _reseed(self) -> None:
        """MMDetection's samplers draw from both global generators."""
        entropy = np.random.SeedSequence([self.runner.seed, self._iter, self.runner.rank])
        seed = int(entropy.generate_state(1)[0])
        torch.manual_seed(seed)
        np.random.seed(seed)  # noqa: NPY002


@OPTIM_WRAPPERS.register_module()
class LossScalingOptimWrapper(OptimWrapper):
    """Scales the loss, so that small gradients do not become zero in fp16.

    mmengine's AmpOptimWrapper also runs the box code in fp16, which `accelerate` avoids.
    """

    def __init__(self, optimizer: torch.optim.Optimizer, **options: Any) -> None:
        super().__init__(optimizer, **options)
        self.scaler = torch.amp.GradScaler(optimizer.param_groups[0]["params"][0].device.type)

    def backward(self, loss: Tensor, **options: Any) -> None:
        """Compute the gradients of the scaled loss."""
        super().backward(self.scaler.scale(loss), **options)

    def step(self, **options: Any) -> None:
        """Update the weights. If a gradient overflowed, skip the update and lower the scale."""
        self.scaler.unscale_(self.optimizer)
        if self.clip_grad_kwargs:
            self._clip_grad()
        self.scaler.step(self.optimizer, **options)
        self.scaler.update()

    def state_dict(self) -> dict[str, Any]:
        """Return the state of the optimiser and of the loss scaler."""
        return {**super().state_dict(), "loss_scaler": self.scaler.state_dict()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restore the optimiser, and the loss scaler if its state was saved."""
        if "loss_scaler" in state_dict:
            self.scaler.load_state_dict(state_dict.pop("loss_scaler"))
        super().load_state_dict(state_dict)


def bare_model(runner: Runner) -> nn.Module:
    """Return the detector without its wrapper for distributed training."""
    return runner.model.module if is_model_wrapper(runner.model) else runner.model


def require_finite_loss(losses: Mapping[str, Tensor], step: int, advice: str) -> float:
    """Return the total, `losses["loss"]`. If it is not a number, stop the run with `advice`."""
    loss = losses["loss"].item()
    if not math.isfinite(loss):
        broken = [name for name, value in losses.items() if not value.isfinite().all()]
        raise _diverged(step, f"the loss is {loss} ({', '.join(broken)})", advice)
    return loss


def finite_weights(model: nn.Module, step: int, advice: str) -> dict[str, Tensor]:
    """Return the weights to save. If any is not a number, stop the run with `advice`."""
    weights = model.state_dict()
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise _diverged(step, "the weights are no longer numbers", advice)
    return weights


def choose_batch_size(device: torch.device, cpu_batch_size: int, crops: int, side: int) -> int:
    """Return the batch size for a run of so many `crops`, each `side` pixels square.

    On a GPU, the CPU's batch is doubled for as long as it fits and enough steps remain.
    """
    size = cpu_batch_size
    if device.type == "cuda":
        # The total memory and not the free memory, so that a resumed run chooses the same size.
        memory = torch.cuda.get_device_properties(device).total_memory
        fitting = memory / (_GPU_BYTES_PER_PIXEL * side**2)
        while 2 * size <= min(_LARGEST_BATCH, fitting, crops / _FEWEST_STEPS):
            size *= 2
    return size


def choose_worker_count(device: torch.device) -> int:
    """Return the number of loader processes. A CPU needs its cores for the network itself."""
    return 0 if device.type == "cpu" else min(SHARDS, os.cpu_count() or 1)


def _scale_learning_rate(runner: Runner, batch_ratio: float) -> None:
    """By the square root of the ratio, as suits Adam (Malladi et al., 2022)."""
    if batch_ratio != 1 and not (runner.auto_scale_lr or {}).get("enable"):
        optimizer = runner.optim_wrapper["optimizer"]
        optimizer["lr"] *= math.sqrt(batch_ratio)
        notice = "The batch is %g times as large as on a CPU, so the learning rate is %.2g."
        logger.info(notice, batch_ratio, optimizer["lr"])


def _diverged(step: int, symptom: str, advice: str) -> TrainingError:
    return TrainingError(f"training diverged at step {step}: {symptom}. Start again with {advice}")
