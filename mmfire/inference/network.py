"""Running an MMDetection model in torch."""

import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmengine.registry import DefaultScope

from mmfire.boxes import sides
from mmfire.hardware import choose_device, choose_precision
from mmfire.model_file import ModelFile
from mmfire.models.building import build_model
from mmfire.models.precision import accelerate
from mmfire.models.preprocessor import as_input


class TorchNetwork:
    def __init__(self, model: ModelFile, device: str | None, precision: str) -> None:
        self.device = choose_device(device)
        self.precision = choose_precision(self.device, precision)
        self.module = build_model(model).to(self.device)
        accelerate(self.module, self.device, self.precision)

    @torch.inference_mode()
    def __call__(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Boxes, scores and labels for RGB pixels, in the coordinates of those pixels."""
        shape = pixels.shape[:2]
        sample = DetDataSample(
            metainfo={"img_shape": shape, "ori_shape": shape, "scale_factor": (1.0, 1.0)}
        )
        with DefaultScope.overwrite_default_scope("mmdet"):
            (result,) = self.module.test_step(
                {"inputs": [as_input(pixels)], "data_samples": [sample]}
            )
        found = result.pred_instances.cpu().numpy()
        found = found[(sides(found.bboxes) > 0).all(axis=1)]  # Grid R-CNN can cross its corners
        return found.bboxes, found.scores, found.labels
