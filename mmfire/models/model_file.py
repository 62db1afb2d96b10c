"""model.pth: weights and a card that says how to use them. Reading one runs no code from it."""

import pickle
import zipfile
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from mmdet.registry import MODELS
from mmengine.config import ConfigDict
from mmengine.model import BaseModel
from mmengine.registry import DefaultScope
from torch import Tensor

from mmfire.errors import ModelError
from mmfire.files import atomic_write
from mmfire.models.safe_config import safe_config

FORMAT = "mmfire-model"
VERSION = 1
DEFAULT_THRESHOLD = 0.5


@dataclass(frozen=True)
class ModelCard:
    config: dict[str, Any]  # MMDetection's `model`
    classes: list[str]
    frame_size: int  # frames are shrunk to this many pixels on their longer side
    threshold: float = DEFAULT_THRESHOLD
    training: dict[str, Any] = field(default_factory=dict)  # the data, split and schedule

    def __post_init__(self) -> None:
        if not (self.classes and all(isinstance(name, str) for name in self.classes)):
            raise ValueError("the classes must be names")
        if not (self.frame_size > 0 and 0 <= self.threshold <= 1):
            raise ValueError("the frame size or the threshold is out of range")

    @property
    def synthetic(self) -> bool:
        return bool(self.training.get("synthetic"))

    def summary(self) -> dict[str, Any]:
        """What a record says of the model."""
        note = {key: value for key, value in self.training.items() if key != "image_digests"}
        return {"classes": self.classes, "frame_size": self.frame_size, "training": note}


@dataclass(frozen=True)
class ModelFile:
    card: ModelCard
    weights: dict[str, Tensor]
    progress: dict[str, Any] | None = None  # in a checkpoint, what is needed to go on training

    def with_card(self, **changes: Any) -> "ModelFile":
        return ModelFile(replace(self.card, **changes), self.weights)

    def save(self, path: Path) -> None:
        content = {
            "format": FORMAT,
            "version": VERSION,
            "card": {**asdict(self.card), "config": safe_config(self.card.config)},
            "progress": self.progress,
            # These two are where MMDetection's own loaders look.
            "state_dict": {name: tensor.cpu() for name, tensor in self.weights.items()},
            "meta": {"dataset_meta": {"classes": tuple(self.card.classes)}},
        }
        with atomic_write(path) as stream:
            torch.save(content, stream)

    @classmethod
    def load(cls, path: Path) -> "ModelFile":
        content = _read(path)
        if not isinstance(content, dict) or content.get("format") != FORMAT:
            raise ModelError(f"{path} is not a model that mmfire wrote")
        if content.get("version") != VERSION:
            raise ModelError(f"{path} has format version {content.get('version')}; upgrade mmfire")
        try:
            return cls(
                ModelCard(**content["card"]), dict(content["state_dict"]), content["progress"]
            )
        except (KeyError, TypeError, ValueError) as error:
            raise ModelError(f"{path} is damaged: {error!r}") from error

    def build(self) -> BaseModel:
        """The detector with its weights, on the CPU, in evaluation mode."""
        config = ConfigDict(safe_config(self.card.config))
        try:
            with DefaultScope.overwrite_default_scope("mmdet"):
                detector = MODELS.build(config)
            detector.load_state_dict(self.weights)
        except (
            RuntimeError,
            TypeError,
            ValueError,
            KeyError,
            AttributeError,
            AssertionError,
        ) as error:
            raise ModelError(
                f"the weights and the config do not fit: {str(error)[:400]}"
            ) from error
        if not all(tensor.isfinite().all() for tensor in self.weights.values()):
            raise ModelError("some of the model's weights are not numbers; it would find nothing")
        return detector.eval()


def _read(path: Path) -> Any:
    if not path.is_file():
        raise ModelError(f"{path} is not a file")
    if not zipfile.is_zipfile(path):
        raise ModelError(f"{path} is not a model file, or is cut off")
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise ModelError(f"{path} holds Python objects, which could run code; refused") from error
    except (RuntimeError, EOFError, KeyError, IndexError, ValueError) as error:
        raise ModelError(f"{path} is not a model file, or is damaged") from error
