"""Training the change network of the tower model on clip folders."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmdet.registry import MODELS
from mmengine.optim import OptimWrapper
from torch.utils.data import DataLoader

from mmfire import __version__, bundled
from mmfire.data.change_crops import ChangeCrops, FrameSequence, read_sequence
from mmfire.errors import ModelError, TrainingError
from mmfire.hardware import choose_device
from mmfire.inference.export import trace
from mmfire.inference.tower import APPEARANCE_GRAPH, CHANGE_GRAPH, CLASSES, TowerSettings
from mmfire.media.history import CHANNELS
from mmfire.model_file import ModelCard, ModelFile
from mmfire.model_file.storage import as_tensors
from mmfire.models.tower import TowerDetector
from mmfire.progress import Progress
from mmfire.training.config import require_known_keys
from mmfire.training.data import clips_note
from mmfire.training.kinds import run_identity
from mmfire.training.loop import choose_worker_count, finite_weights, require_finite_loss
from mmfire.training.run import ClipTrainer

logger = logging.getLogger(__name__)

_TRAIN_KEYS = ("steps", "batch_size", "crop", "lr", "load_from")
_ADVICE = "a lower learning rate (--cfg-options train_cfg.lr=...)"
_STEPS_PER_CHECKPOINT = 250
_MOST_PIXELS = 3_000_000_000  # of all training pictures, which stay in memory: 9 GB


class TowerTrainer(ClipTrainer):
    """The steps of a run of the tower model. Its thresholds are those of the config."""

    needs_slow_clips = True

    def read_data(self) -> str:
        """Also note the run's identity, which a checkpoint must share."""
        self.identity = run_identity(self.cfg, data_digest := super().read_data(), 1)
        return data_digest

    def fit(self) -> ModelFile:
        """Train the change network, from `train_cfg.load_from` if that names a tower model."""
        cfg, started = self.cfg, time.monotonic()
        config = cfg.to_dict()["model"]
        require_known_keys("model", cfg.model, ("type", "widths", "frame_size", "test_cfg"))
        require_known_keys("model.test_cfg", cfg.model.test_cfg, TowerSettings.__dataclass_fields__)
        require_known_keys("train_cfg", cfg.train_cfg, _TRAIN_KEYS)
        torch.manual_seed(cfg.randomness.seed)
        model = MODELS.build(config)
        kept = _load_starting_model(model, cfg.train_cfg.load_from)
        crops = ChangeCrops(self._read(model.frame_size), cfg.train_cfg.crop, cfg.randomness.seed)
        note = clips_note(cfg.data, self.train_clips, self.split) | {
            "steps": cfg.train_cfg.steps,
            "seed": cfg.randomness.seed,
            "mmfire": __version__,
        }
        card = ModelCard(
            config,
            CLASSES,
            model.frame_size,
            training=note,
            possible_thresholds=dict.fromkeys(CLASSES, 0.25),
            judges=["colour", "grey"],
        )
        self._optimise(model.to(choose_device(cfg.get("device"))), crops, card)
        note["seconds"] = round(time.monotonic() - started, 1)
        tensors = finite_weights(model, cfg.train_cfg.steps, _ADVICE)
        weights = {name: tensor.numpy(force=True) for name, tensor in tensors.items()}
        return ModelFile(card, {**kept, **weights, CHANGE_GRAPH: _as_onnx(model.cpu())})

    def _read(self, frame_size: int) -> Sequence[FrameSequence]:
        sequences, pixels = [], 0
        for clip in self.train_clips:
            if not (clip.is_slow or clip.onset is None):
                continue  # a few seconds of video do not show how a plume grows in minutes
            if clip.onset is not None and clip.box is None and not clip.boxes:
                logger.warning("%s has no smoke_box, so its smoke is not learnt.", clip.name)
            logger.info("Reading %s", clip.name)
            sequences.append(read_sequence(clip, frame_size))
            pixels += sum(picture.pixels.size // 3 for picture in sequences[-1].pictures)
            if pixels > _MOST_PIXELS:
                raise TrainingError(
                    f"the clips have over {_MOST_PIXELS // 10**9} gigapixels; use fewer of them"
                )
        return sequences

    def _optimise(self, model: TowerDetector, crops: ChangeCrops, card: ModelCard) -> None:
        settings, device = self.cfg.train_cfg, next(model.parameters()).device
        optimiser = torch.optim.AdamW(model.parameters(), settings.lr, weight_decay=0.05)
        wrapper = OptimWrapper(optimiser, clip_grad={"max_norm": 2})
        first, resumed = 0, bool(self.cfg.get("resume")) and self.folder.checkpoint.exists()
        if resumed:
            checkpoint = self.folder.read_checkpoint(self.identity)
            state = checkpoint.progress or {}
            model.load_state_dict(checkpoint.weights)
            optimiser.load_state_dict(state["optimiser"])
            first = state["step"]
        start = settings.load_from
        self.folder.claim(self.cfg, resumed, [bundled.model_path(start)] if start else [])
        indices = range(first * settings.batch_size, settings.steps * settings.batch_size)
        workers = choose_worker_count(device)
        batches = DataLoader(crops, settings.batch_size, sampler=indices, num_workers=workers)  # type: ignore[arg-type,var-annotated]
        progress = Progress("Step", settings.steps)
        for step, (inputs, labels) in enumerate(batches, first + 1):
            optimiser.param_groups[0]["lr"] = settings.lr * _one_cycle(step / (settings.steps + 1))
            total, losses = model.parse_losses(model(inputs.to(device), labels.to(device)))
            loss = require_finite_loss(losses, step, _ADVICE)
            wrapper.update_params(total)
            progress.update(step, f"loss {loss:.3f}")
            if step % _STEPS_PER_CHECKPOINT == 0:
                state = {
                    "identity": self.identity,
                    "optimiser": optimiser.state_dict(),
                    "step": step,
                }
                weights = finite_weights(model, step, _ADVICE)
                ModelFile(card, weights, state).save(self.folder.checkpoint)


def _one_cycle(done: float) -> float:
    """A share of the learning rate: it rises for a tenth of the run, then falls as a cosine."""
    return float(min(10 * done, (1 + np.cos(np.pi * max(0, done - 0.1) / 0.9)) / 2))


def _load_starting_model(model: TowerDetector, source: str | Path | None) -> dict[str, Any]:
    """Load the change network of a tower model, and return its appearance model if it has one."""
    if not source:
        return {}
    start = ModelFile.load(bundled.model_path(source))
    try:
        model.load_state_dict(
            as_tensors({name: start.weights[name] for name in model.state_dict()})
        )
    except (KeyError, RuntimeError) as error:
        raise ModelError(f"{source} is not a tower model of the same widths") from error
    return {name: w for name, w in start.weights.items() if name == APPEARANCE_GRAPH}


def _as_onnx(model: TowerDetector) -> np.ndarray:
    """The bytes of the network's ONNX file, so that model.pth runs without torch."""
    example, axes = torch.zeros(1, CHANNELS, 72, 104), {"channels": {2: "height", 3: "width"}}
    return np.frombuffer(bytearray(trace(model, example, ["channels"], None, axes)), np.uint8)
