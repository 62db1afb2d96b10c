"""The change network of the tower model: from differences between pictures to a map of smoke."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.registry import MODELS
from mmengine.model import BaseModel
from torch import Tensor, nn

from mmfire.data.change_crops import CLEAR, SMOKE, SOMEWHERE
from mmfire.media.history import CHANNELS


def _conv(inputs: int, outputs: int, stride: int = 1, dilation: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


@MODELS.register_module()
class TowerDetector(BaseModel):
    """The change network. `mmfire.Detector` joins it with the appearance model and a history.

    Args:
        widths: The number of channels at a half, a quarter, an eighth and a sixteenth of the size.
        frame_size: Frames are shrunk to this many pixels on their longer side.
        test_cfg: The fields of `mmfire.inference.tower.TowerSettings`.
    """

    def __init__(self, widths: Sequence[int], frame_size: int, test_cfg: Any = None) -> None:
        super().__init__()
        self.frame_size, self.test_cfg = frame_size, test_cfg
        half, quarter, eighth, sixteenth = widths
        self.fine = nn.Sequential(
            _conv(CHANNELS, half, 2),
            _conv(half, quarter, 2),
            _conv(quarter, quarter),
            _conv(quarter, eighth, 2),
            _conv(eighth, eighth),
        )
        self.context = nn.Sequential(
            _conv(eighth, sixteenth, 2),
            _conv(sixteenth, sixteenth),
            _conv(sixteenth, eighth, dilation=2),
        )
        self.head = nn.Sequential(_conv(eighth, eighth), nn.Conv2d(eighth, 1, 1))
        nn.init.constant_(self.get_parameter("head.1.bias"), -4)
        self.to(memory_format=torch.channels_last)

    def forward(
        self, inputs: Tensor, labels: Tensor | None = None, mode: str = "tensor"
    ) -> Tensor | dict[str, Tensor]:
        """From (N, CHANNELS, H, W) inputs to (N, H / 8, W / 8) logits of smoke, or to losses."""
        fine = self.fine(inputs.contiguous(memory_format=torch.channels_last))
        logits = self.head(fine + F.interpolate(self.context(fine), fine.shape[2:]))[:, 0]
        return logits if labels is None else change_loss(logits, labels)


def change_loss(logits: Tensor, labels: Tensor) -> dict[str, Tensor]:
    """Losses for (N, H, W) logits and the labels of `ChangeCrops`.

    An alarm depends on a picture's best cell, so each crop is judged by its best smoke-free cell
    and by its best cell that may have smoke. A loss on all labelled cells teaches a plume's extent.
    """
    clear, smoke, somewhere = (labels == label for label in (CLEAR, SMOKE, SOMEWHERE))

    def peak(cells: Tensor) -> Tensor:
        return logits.masked_fill(~cells, -1e4).amax(dim=(1, 2))[cells.any(2).any(1)]

    # This loss is bounded, since in some pictures after an onset no smoke can be seen.
    real = (1 - (0.3 * F.logsigmoid(peak(somewhere))).exp()) / 0.3
    cells = (F.softplus(-logits) * smoke).sum((1, 2)) / smoke.sum((1, 2)).clamp(min=1)
    return {
        "loss_clear": 2 * F.softplus(peak(clear)).sum() / len(logits),
        "loss_smoke": (F.softplus(-peak(smoke)).sum() + 2 * real.sum()) / len(logits),
        "loss_cells": 0.3 * cells.mean() + 3 * (F.softplus(logits) * clear).mean(),
    }
