"""model.pth: weights and a card that says how to use them. Reading one runs no code from it."""

import pickle
import zipfile
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmfire.errors import ModelError
from mmfire.files import atomic_write

if TYPE_CHECKING:  # tables need cards but no weights, and torch is slow to import
    from torch import Tensor

FORMAT = "mmfire-model"
VERSION = 1
DEFAULT_THRESHOLD = 0.5


def is_smoke_model(config: Mapping[str, Any]) -> bool:
    return config.get("type") == "SmokeDetector"


@dataclass(frozen=True)
class ModelCard:
    config: dict[str, Any]  # MMDetection's `model`; to be saved, as plain data
    classes: list[str]
    frame_size: int  # frames are shrunk to this many pixels on their longer side
    threshold: float = DEFAULT_THRESHOLD
    training: dict[str, Any] = field(default_factory=dict)  # the data, split and schedule

    def __post_init__(self) -> None:
        if not (isinstance(self.config, Mapping) and isinstance(self.training, Mapping)):
            raise ValueError("the config and the note of training must be mappings")
        if not (self.classes and all(isinstance(name, str) for name in self.classes)):
            raise ValueError("the classes must be names")
        if not (self.frame_size > 0 and 0 <= self.threshold <= 1):
            raise ValueError("the frame size or the threshold is out of range")

    @property
    def needs_motion(self) -> bool:
        return is_smoke_model(self.config)

    @property
    def synthetic(self) -> bool:
        return bool(self.training.get("synthetic"))

    def summary(self) -> dict[str, Any]:
        """What a record says of the model."""
        note = {key: value for key, value in self.training.items() if not key.endswith("_digests")}
        return {"classes": self.classes, "frame_size": self.frame_size, "training": note}


@dataclass(frozen=True)
class ModelFile:
    card: ModelCard
    weights: dict[str, "Tensor"]
    progress: dict[str, Any] | None = None  # in a checkpoint, what is needed to go on training

    def with_card(self, **changes: Any) -> "ModelFile":
        return ModelFile(replace(self.card, **changes), self.weights)

    def save(self, path: Path) -> None:
        import torch

        content = {
            "format": FORMAT,
            "version": VERSION,
            "card": asdict(self.card),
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
            card, weights = ModelCard(**content["card"]), dict(content["state_dict"])
            if not all(tensor.isfinite().all() for tensor in weights.values()):
                raise ModelError(f"some weights in {path} are not numbers; it would find nothing")
            return cls(card, weights, content["progress"])
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise ModelError(f"{path} is damaged: {error!r}") from error


def _read(path: Path) -> Any:
    import torch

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
