"""From a model, however it is stored, to the fastest predictor that runs it correctly."""

import ctypes
import hashlib
import logging
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import mmfire
from mmfire import bundled
from mmfire.cache import cache_folder
from mmfire.digests import digest
from mmfire.errors import MmfireError, ModelError, explaining_missing_extras
from mmfire.files import write_text
from mmfire.inference.backend import Backend
from mmfire.inference.predictor import Predictor, RunOptions
from mmfire.inference.search import Search
from mmfire.model_file import ModelCard, ModelFile
from mmfire.model_file.storage import is_exported, read_card

logger = logging.getLogger(__name__)

RUNTIMES = ("auto", "openvino", "torch", "mmdet")
_COPIES_KEPT = 4
_CUSTOM_PARTS = "a model with modules of your own must be exported with `mmfire export`"


@explaining_missing_extras()
def load_predictor(model: Path | ModelFile, options: RunOptions) -> Predictor:
    """The predictor that the model's card names."""
    if options.runtime not in RUNTIMES:
        raise MmfireError(f"the runtime {options.runtime!r} is not one of {', '.join(RUNTIMES)}")
    if isinstance(model, ModelFile):
        name = model.card.predictor
    else:
        name = "network" if is_exported(model) else read_card(model).predictor
    return _LOADERS[name](model, options)


def _load_network(model: Path | ModelFile, options: RunOptions) -> Search:
    return _search(*_load_backend(model, options), options)


def _search(card: ModelCard, backend: Backend, options: RunOptions) -> Search:
    if options.detail is not None:
        card = replace(card, scales=replace(card.scales, detail=options.detail, least_side=0))
    return Search(backend, card, options.search)


def _load_svm(model: Path | ModelFile, options: RunOptions) -> Predictor:
    from mmfire.inference.svm import SvmPredictor

    options.refuse_all("the SVM smoke model", device="cpu")
    return SvmPredictor(ModelFile.load(model) if isinstance(model, Path) else model)


def _load_tower(model: Path | ModelFile, options: RunOptions) -> Predictor:
    """The options are for its appearance model. Its small change network runs on the CPU."""
    from mmfire.inference.openvino_backend import OpenVinoBackend, card_of, graph_from_bytes
    from mmfire.inference.tower import APPEARANCE_GRAPH, TowerPredictor

    model = ModelFile.load(model) if isinstance(model, Path) else model
    if APPEARANCE_GRAPH not in model.weights:
        return TowerPredictor(model, _load_network(bundled.model_path(bundled.DEFAULT), options))
    if options.device not in (None, "cpu") or options.runtime not in ("auto", "openvino"):
        raise MmfireError("a tower model with a fine-tuned appearance model runs on the CPU only")
    graph = graph_from_bytes(model.weights[APPEARANCE_GRAPH].tobytes())
    card = card_of(graph, Path("the appearance model"))
    return TowerPredictor(
        model, _search(card, OpenVinoBackend(graph, card, options.precision), options)
    )


_LOADERS: dict[str, Callable[[Path | ModelFile, RunOptions], Predictor]] = {
    "network": _load_network,
    "gmfoa_svm": _load_svm,
    "tower": _load_tower,
}


def _load_backend(model: Path | ModelFile, options: RunOptions) -> tuple[ModelCard, Backend]:
    device, runtime = options.device, options.runtime
    if isinstance(model, Path):
        required = runtime == "openvino" or (runtime == "auto" and model.suffix.lower() == ".xml")
        if required and device not in (None, "cpu"):
            raise MmfireError(f"OpenVINO runs on the CPU, not on {device}")
        if required or (runtime == "auto" and (device == "cpu" or not (device or _has_gpu()))):
            model = model if is_exported(model) else converted(model, required)
        else:
            model = ModelFile.load(model)
    if isinstance(model, Path):
        from mmfire.inference.openvino_backend import OpenVinoBackend, read_graph

        graph, card = read_graph(model)
        return card, OpenVinoBackend(graph, card, options.precision)
    if runtime == "openvino":
        raise MmfireError("OpenVINO runs a model from its file; save this model first")
    from mmfire.inference.torch_backend import TorchBackend

    return model.card, TorchBackend(model, device, options.precision, runtime == "mmdet")


def _has_gpu() -> bool:
    """Ask the driver first, since torch takes seconds to import and may not be installed."""
    try:
        if ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1").cuInit(0):
            return False
        from mmfire.hardware import choose_device

        return choose_device().type == "cuda"
    except (OSError, ImportError):
        return False


def converted(path: Path, required: bool) -> Path | ModelFile:
    """An ONNX copy of a model.pth, kept in the user's cache. It runs faster and starts sooner.

    If no copy can be made that agrees with the model, this returns the model itself, or raises
    an error if the copy is `required`.
    """
    with path.open("rb") as stream:
        key = digest([hashlib.sha256(stream.read()).hexdigest(), mmfire.__version__])
    copy = cache_folder("models") / f"{key}.onnx"
    if copy.exists():
        with suppress(OSError):
            copy.touch()
        return copy
    from mmfire.inference.export import export
    from mmfire.models.building import has_custom_modules

    model = ModelFile.load(path)
    if has_custom_modules(model.card.config):  # their code may change while the file does not
        if required:
            raise ModelError(_CUSTOM_PARTS)
        logger.info("%s runs in torch: %s", path, _CUSTOM_PARTS)
        return model
    refusal = copy.with_suffix(".refused")  # so that a failed export is not tried at every start
    if refusal.exists() and not required:
        return model
    logger.info("Preparing %s for OpenVINO; later starts will be quicker.", path)
    try:
        export(model, copy)
        newest_first = sorted(copy.parent.glob("*.onnx"), key=lambda file: -file.stat().st_mtime)
        for old in newest_first[_COPIES_KEPT:]:
            old.unlink(missing_ok=True)
    except Exception as error:  # whatever went wrong, torch can still run it
        if required:
            raise
        logger.info("%s runs in torch: %s", path, error)
        if not isinstance(error, OSError):
            with suppress(OSError):
                write_text(refusal, f"{error}\n")
        return model
    return copy
