"""Inception v3 with feature maps that line up with the image."""

from typing import Any

import torch.nn.functional as F
from mmdet.registry import MODELS
from torch import Tensor, nn

from mmfire.models.backbone import TimmBackbone

_UNPADDED = (
    "Conv2d_1a_3x3",
    "Conv2d_2a_3x3",
    "Pool1",
    "Conv2d_4a_3x3",
    "Pool2",
    "Mixed_6a",
    "Mixed_7a",
)


@MODELS.register_module()
class InceptionV3Backbone(TimmBackbone):
    """The classifier's 3x3 layers have no padding, so its maps shrink and shift by up to 47 pixels.

    Anchors and RoIAlign take cell i to lie at i times the stride. Padding makes that true, and
    leaves the weights as they are.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        for name, layer in self.network.named_children():
            if name in _UNPADDED:
                layer.register_forward_pre_hook(_pad)


def _pad(layer: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    return F.pad(inputs[0], (1, 1, 1, 1))
