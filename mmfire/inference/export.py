"""Exporting a model: trace it, quantise it if asked, compare it with its source, and write it.

In an ONNX file the weights stay as they were trained, under their names, so that the same file
can be fine-tuned. Runtimes fold the normalisation layers when they load it.
"""

import copy
import io
import logging
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import numpy_helper

from mmfire.boxes import ious
from mmfire.compat.telemetry import import_quietly, openvino
from mmfire.data.synthetic import draw_scene
from mmfire.errors import DataError, ModelError, UnreadableImageError, UnsupportedImageError
from mmfire.files import copy_file
from mmfire.inference.backend import Instances, final_test_cfg
from mmfire.inference.openvino_backend import CARD_PLACE, OpenVinoBackend, read_graph
from mmfire.inference.search import Search
from mmfire.inference.torch_backend import TorchBackend
from mmfire.media.frames import Frame
from mmfire.media.images import read_image
from mmfire.model_file import ModelFile
from mmfire.model_file.storage import CARD_KEY, ONNX_INT8, ONNX_PREFIX, ONNX_SCALE
from mmfire.models.building import build_model
from mmfire.models.graph import Graph, has_graph

logger = logging.getLogger(__name__)

MOST_IMAGES = 32
# The least IoU at which two boxes are the same, and the least agreement.
_EXACT, _INT8 = (0.95, 0.97), (0.5, 0.85)
_SCENES = (333, 250), (180, 420)  # neither is the size that was traced, nor a round one
_FEWEST = 3  # boxes of each picture, even if none reaches the threshold
_BY_TRACING: dict[str, Any] = {"dynamo": False} if torch.__version__ >= "2.6" else {}


def agreement(
    pairs: Iterable[tuple[Instances, Instances]], threshold: float, least_iou: float
) -> float:
    """The share of the scores of either side's best boxes that the other side gives them too."""
    shared, total = 0.0, 0.0
    for pair in pairs:
        for found, other in (pair, pair[::-1]):
            best = np.argsort(-found.scores)[: max(_FEWEST, np.sum(found.scores >= threshold))]
            alike = ious(found.boxes[best], other.boxes) >= least_iou
            alike &= found.labels[best, None] == other.labels
            scores = found.scores[best]
            shared += np.minimum(scores, (alike * other.scores).max(axis=1, initial=0)).sum()
            total += scores.sum()
    return float(shared / total) if total else 0.0


def quantised(graph: Any, pictures: Sequence[np.ndarray]) -> Any:
    """The OpenVINO graph in int8, calibrated on these (H, W, 3) RGB pictures."""
    logging.getLogger("torch.utils.cpp_extension").setLevel("ERROR")  # NNCF makes it seek CUDA
    nncf = import_quietly("nncf")
    nncf.set_log_level("ERROR")
    # All that lies between the last layers and the boxes, proposals included.
    nodes = _nodes_before(graph.output("boxes"), ("Convolution", "MatMul", "ShapeOf"))
    for output in graph.outputs:
        if output.names & {"scene_boxes", "scene_scores"}:  # the pictures are not of its kind
            nodes += _nodes_before(output)
    exact = [node.friendly_name for node in nodes]
    with np.errstate(over="ignore"):  # in its statistics; the result is checked afterwards
        return nncf.quantize(
            graph,
            nncf.Dataset([np.ascontiguousarray(picture[None]) for picture in pictures]),
            preset=nncf.QuantizationPreset.MIXED,
            subset_size=len(pictures),
            ignored_scope=nncf.IgnoredScope(names=exact, validate=False),
        )


def _nodes_before(output: Any, stop_at: Sequence[str] = ()) -> list[Any]:
    """The nodes that lead to `output`, back to those of the types `stop_at`."""
    waiting, seen = [output.node], {}
    while waiting:
        node = waiting.pop()
        if node.name not in seen and node.get_type_name() not in stop_at:
            seen[node.name] = node
            waiting += [value.node for value in node.input_values()]
    return list(seen.values())


def trace(
    module: torch.nn.Module,
    example: torch.Tensor,
    inputs: Sequence[str],
    outputs: Sequence[str] | None,
    dynamic_axes: dict[str, dict[int, str]],
) -> bytes:
    """The content of an ONNX file of `module`. `inputs` and `outputs` are the names to use."""
    traced = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module.eval(),
            (example,),
            traced,  # type: ignore[arg-type]
            input_names=inputs,
            output_names=outputs,
            dynamic_axes=dynamic_axes,
            opset_version=17,
            do_constant_folding=False,
            **_BY_TRACING,
        )
    return traced.getvalue()


def to_onnx(model: ModelFile) -> bytes:
    """The content of an ONNX file that holds the model's graph, weights and card."""
    detector = build_model(model)
    if not has_graph(detector):
        raise ModelError(
            "only the compact model and variants of Faster R-CNN, such as MS-FRCNN, can be "
            "exported; this one runs from its model.pth"
        )
    axes = {"boxes": {1: "candidates"}, "scores": {1: "candidates"}}
    if hasattr(detector, "first_look"):
        axes["look"] = {2: "rows", 3: "columns"}
    if getattr(detector, "scene_detector", None):
        axes |= {"scene_boxes": {1: "cells"}, "scene_scores": {1: "cells"}}
    example = torch.randint(256, (1, 200, 264, 3), generator=torch.Generator().manual_seed(0))
    dynamic_axes = {"pixels": {1: "height", 2: "width"}, **axes}
    try:
        traced = trace(Graph(detector), example.byte(), ["pixels"], list(axes), dynamic_axes)
    except (RuntimeError, AttributeError, TypeError) as error:
        raise ModelError(f"this model cannot be exported: {str(error)[:300]}") from error
    exported = onnx.load_from_string(traced)
    exported.metadata_props.add(key=CARD_KEY, value=model.card.to_text())
    _add_missing_weights(exported.graph, model)
    _store_transformer_in_8_bits(exported.graph)
    return exported.SerializeToString()


def _add_missing_weights(graph: onnx.GraphProto, model: ModelFile) -> None:
    """The exporter drops those that it does not use, and stores equal ones once."""
    stored = {weight.name for weight in graph.initializer}
    missing = {
        ONNX_PREFIX + name: weight
        for name, weight in model.weights.items()
        if ONNX_PREFIX + name not in stored and not name.endswith("num_batches_tracked")
    }
    for node in [node for node in graph.node if node.output[0] in missing]:
        graph.node.remove(node)
    graph.initializer.extend(numpy_helper.from_array(w.numpy(), n) for n, w in missing.items())


def _store_transformer_in_8_bits(graph: onnx.GraphProto) -> None:
    """Its matrices are nine tenths of the file. Each of their rows gets a scale."""
    for weight in list(graph.initializer):
        name = weight.name
        if name.startswith(ONNX_PREFIX + "scene_detector.backbone.") and len(weight.dims) == 2:
            values = numpy_helper.to_array(weight)
            scale = np.abs(values).max(axis=1).clip(1e-12) / np.float32(127)
            parts = {
                name + ONNX_INT8: (values / scale[:, None]).round().astype(np.int8),
                name + ONNX_SCALE: scale,
            }
            graph.initializer.remove(weight)
            graph.initializer.extend(numpy_helper.from_array(v, n) for n, v in parts.items())
            graph.node.insert(
                0, onnx.helper.make_node("DequantizeLinear", [*parts], [name], axis=0)
            )


def export(
    model: ModelFile, output: Path, images: Sequence[Path] = (), int8: bool = False
) -> float:
    """ONNX, or OpenVINO's .xml and .bin, by the suffix. Returns the agreement with `model`."""
    if model.card.predictor != "network":
        raise ModelError(
            "a model for fixed cameras needs no export: its model.pth runs without torch"
        )
    images = _chosen(images) if images else []
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, "model.onnx")]
        files[0].write_bytes(to_onnx(model))
        if output.suffix == ".xml":
            graph = read_graph(files[0])[0]
            if int8:
                graph = quantised(graph, _calibration_pictures(graph, model, images))
                graph.set_rt_info(model.card.to_text(), CARD_PLACE)
            files = [Path(folder, "model.bin"), Path(folder, "model.xml")]
            openvino.save_model(graph, files[-1], compress_to_fp16=False)
        found = _checked(model, read_graph(files[-1])[0], images, int8)
        for file in files:
            copy_file(file, output.with_suffix(file.suffix))
    return found


def _checked(model: ModelFile, graph: Any, images: Sequence[Path], int8: bool) -> float:
    config = copy.deepcopy(model.card.config)
    if not images:  # the model may see next to nothing in generated scenes
        settings = final_test_cfg(config)
        settings["score_thr"] = 1e-5
        settings["nms"] |= {"min_score": 1e-5} if settings["nms"]["type"] == "soft_nms" else {}
    model = model.with_card(config=config)
    backends = (
        TorchBackend(model, "cpu", "fp32", stock_predict=True),
        OpenVinoBackend(graph, model.card, "auto" if int8 else "fp32"),
    )
    source, exported = (Search(backend, model.card) for backend in backends)
    pairs = ((source(frame), exported(frame)) for frame in _frames(images))
    least_iou, least = _INT8 if int8 or source.backend.scene else _EXACT  # its weights are rounded
    found = agreement(pairs, model.card.threshold, least_iou)
    if found < least:
        advice = "; give images in which it finds fires" * bool(images)
        raise ModelError(
            f"the exported model agrees with its source on {found:.0%} of the detections, and "
            f"{least:.0%} is needed, so nothing was written{advice}"
        )
    return found


def _frames(images: Sequence[Path]) -> Iterator[Frame]:
    if images:
        return (Frame.of(read_image(path)) for path in images)
    return (Frame.of(draw_scene(size, 3, np.random.default_rng(0))[0]) for size in _SCENES)


def _chosen(images: Sequence[Path]) -> list[Path]:
    """Spread through the list. A flight's folder also holds thermal photos, and broken ones."""
    readable = []
    for path in images[:: -(-len(images) // MOST_IMAGES)]:
        try:
            read_image(path, 64)
            readable.append(path)
        except (UnreadableImageError, UnsupportedImageError) as error:
            logger.warning("Left out: %s", error)
    if not readable:
        raise DataError("none of the images can be read")
    return readable


def _calibration_pictures(graph: Any, model: ModelFile, images: Sequence[Path]) -> list[np.ndarray]:
    search = Search(OpenVinoBackend(graph, model.card), model.card)
    frames = map(search.prepare, _frames(images))
    shown = (frame.overviews[:1] + frame.tiles(np.zeros((0, 4)))[:2] for frame in frames)
    return [packed.pixels.copy() for of_frame in shown for packed in of_frame]
