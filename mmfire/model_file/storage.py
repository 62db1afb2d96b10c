"""A card with its weights, as a .pth or an .onnx file.

What `torch.save` wrote is read as NumPy arrays and plain values, and nothing else. That runs no
code from the file, and needs no torch.
"""

import json
import pickle
import zipfile
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mmfire.errors import ModelError
from mmfire.files import atomic_write
from mmfire.model_file.card import ModelCard, damage_named

CARD_KEY, ONNX_PREFIX = "mmfire", "detector."  # an exported file's card, and its weights' names
ONNX_INT8, ONNX_SCALE = ":int8", ":scale"  # end the names of the two parts of an 8-bit matrix

_TYPES = dict(
    Double="f8",
    Float="f4",
    Half="f2",
    Long="i8",
    Int="i4",
    Short="i2",
    Char="i1",
    Byte="u1",
    Bool="?",
)
_CONTAINERS = {"OrderedDict": OrderedDict, "Counter": Counter}  # MultiStepLR keeps a Counter


@dataclass(frozen=True)
class ModelFile:
    """A model as it is stored."""

    card: ModelCard
    weights: dict[str, Any]  # tensors; for the models of fixed cameras, arrays
    progress: dict[str, Any] | None = None  # in a checkpoint, what is needed to go on training

    def with_card(self, **changes: Any) -> "ModelFile":
        """The same weights, with these fields of the card changed."""
        if "threshold" in changes:  # it would have no effect beside the old thresholds by class
            changes.setdefault("thresholds", {})
        return ModelFile(replace(self.card, **changes), self.weights)

    def for_mmdetection(self) -> dict[str, Any]:
        """The weights and classes, where MMDetection's own loaders look for them."""
        import torch

        return {
            "state_dict": {name: torch.as_tensor(w).cpu() for name, w in self.weights.items()},
            "meta": {"dataset_meta": {"classes": tuple(self.card.classes)}},
        }

    def save(self, path: Path) -> None:
        """Write a .pth file, atomically."""
        import torch

        content = {**self.card.header(), "progress": self.progress, **self.for_mmdetection()}
        with atomic_write(path) as stream:
            torch.save(content, stream)

    @classmethod
    def load(cls, path: Path) -> "ModelFile":
        """A model.pth, or an .onnx file that mmfire wrote."""
        require_file(path)
        if path.suffix.lower() == ".xml":
            raise ModelError(
                f"{path} only runs in OpenVINO; use the file that it was exported from"
            )
        content = (_read_onnx if path.suffix.lower() == ".onnx" else _read_pth)(path)
        card = ModelCard.from_header(content, path)
        with damage_named(path):
            weights, progress = dict(content["state_dict"]), content.get("progress")
            if not all(np.isfinite(array).all() for array in weights.values()):
                raise ModelError(f"some weights in {path} are not numbers; it would find nothing")
            if card.predictor == "network":
                weights, progress = as_tensors((weights, progress))
            return cls(card, weights, progress)


def is_exported(path: Path) -> bool:
    """Whether the name is that of an ONNX or OpenVINO file."""
    return path.suffix.lower() in (".onnx", ".xml")


def read_card(path: Path) -> ModelCard:
    """The card of a .pth file, without its weights."""
    require_file(path)
    return ModelCard.from_header(_read_pth(path, arrays=False), path)


def require_file(path: Path) -> None:
    """Raise an error that says what a model may be, unless `path` is a file."""
    if not path.is_file():
        raise ModelError(f"{path} is not a file; give a model.pth, an export, compact or smoke")


def _read_pth(path: Path, arrays: bool = True) -> Any:
    if not zipfile.is_zipfile(path):
        raise ModelError(f"{path} is not a model file, or is cut off")
    try:
        return read_archive(path, arrays)
    except ForeignObjectError as error:
        raise ModelError(f"{path} holds Python objects, which could run code; refused") from error
    except Exception as error:  # a damaged pickle can raise almost anything
        raise ModelError(f"{path} is not a model file, or is damaged") from error


def _read_onnx(path: Path) -> Any:
    import onnx
    from google.protobuf.message import DecodeError

    try:
        exported = onnx.load(path, "protobuf", load_external_data=False)
    except DecodeError as error:
        raise ModelError(f"{path} is not a model file, or is damaged") from error
    with damage_named(path):
        weights = {
            weight.name.removeprefix(ONNX_PREFIX): onnx.numpy_helper.to_array(weight).copy()
            for weight in exported.graph.initializer
            if weight.name.startswith(ONNX_PREFIX) and not weight.external_data
        }
        for name in [name.removesuffix(ONNX_INT8) for name in weights if name.endswith(ONNX_INT8)]:
            weights[name] = weights.pop(name + ONNX_INT8) * weights.pop(name + ONNX_SCALE)[:, None]
        metadata = {entry.key: entry.value for entry in exported.metadata_props}
        return {**json.loads(metadata.get(CARD_KEY, "{}")), "state_dict": weights}


class ForeignObjectError(pickle.UnpicklingError):
    """The file names a Python object that is not plain data."""


def read_archive(path: Path, arrays: bool = True) -> Any:
    """The content of a .pth file. Without `arrays`, None stands in the place of each tensor."""
    with zipfile.ZipFile(path) as archive:
        entries = {entry.filename.partition("/")[2]: entry for entry in archive.infolist()}
        if any(entry.compress_type for entry in entries.values()):
            raise ValueError("torch compresses nothing")
        with archive.open(entries["data.pkl"]) as stream:
            return _Reader(stream, lambda key: archive.read(entries[f"data/{key}"]), arrays).load()


class _Reader(pickle.Unpickler):
    def __init__(self, stream: Any, read: Callable[[str], bytes], arrays: bool) -> None:
        super().__init__(stream)
        self.read, self.arrays, self.storages = read, arrays, dict[str, np.ndarray]()

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and name.removesuffix("Storage") in _TYPES:
            return _TYPES[name.removesuffix("Storage")]
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            # Not `_array` itself, since a pickle can alter what it is given.
            return lambda *arguments: _array(*arguments[:4]) if self.arrays else None
        if module in ("builtins", "__builtin__") and name == "set":
            return set
        if module == "collections" and name in _CONTAINERS:
            return _CONTAINERS[name]
        raise ForeignObjectError(f"{module}.{name}")

    def persistent_load(self, identity: Any) -> np.ndarray | None:
        _, kind, key, *_ = identity
        if kind not in _TYPES.values():
            raise ValueError("not a type of number")
        if self.arrays and key not in self.storages:
            self.storages[key] = np.frombuffer(bytearray(self.read(key)), kind)
        return self.storages.get(key)


def _array(storage: np.ndarray, offset: int, shape: tuple, strides: tuple) -> np.ndarray:
    if type(storage) is not np.ndarray or storage.dtype.hasobject:
        raise ValueError("a tensor has no storage")
    step = storage.itemsize
    # NumPy checks that the view stays within the buffer.
    view = np.ndarray(
        shape, storage.dtype, storage.data, offset * step, [s * step for s in strides]
    )
    if view.size > storage.size:
        raise ValueError("a tensor is larger than its storage")
    return view


def as_tensors(content: Any) -> Any:
    """The same nested containers, with a tensor in the place of each array."""
    import torch
    from torch.utils._pytree import tree_map_only

    return tree_map_only(np.ndarray, torch.from_numpy, content)


@contextmanager
def loading_no_code() -> Iterator[None]:
    """Keep an old torch from running code that lies in the weights which a config names.

    `torch.load` did so by default until 2.6, and `weights_only` could be got round until 2.10
    (CVE-2025-32434, CVE-2026-24747).
    """
    import torch

    stock = torch.load
    if torch.__version__ < "2.10":
        torch.load = _read_tensors  # type: ignore[assignment]
    try:
        yield
    finally:
        torch.load = stock


def _read_tensors(file: Path, *_: Any, **__: Any) -> Any:
    try:
        return as_tensors(read_archive(file))
    except Exception as error:  # a damaged pickle can raise almost anything
        raise ModelError(
            f"{file} is refused: with a torch before 2.10, only plain tensors in torch's zip "
            f"format are safe to read ({error})"
        ) from error
