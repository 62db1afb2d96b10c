"""YOLOv4's neck: spatial pyramid pooling, then a path-aggregation network that concatenates."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from mmdet.registry import MODELS
from mmengine.model import BaseModule
from torch import Tensor, nn

from mmfire.models.yolov4.layers import leaky_conv


def _alternating(inputs: int, outputs: int, count: int) -> nn.Sequential:
    """`count` convolutions that narrow to `outputs` by 1x1 and widen again by 3x3, in turn."""
    layers = [leaky_conv(inputs, outputs, 1)]
    for _ in range(count // 2):
        layers += [leaky_conv(outputs, 2 * outputs, 3), leaky_conv(2 * outputs, outputs, 1)]
    return nn.Sequential(*layers)


class SpatialPyramidPooling(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([*(F.max_pool2d(x, size, 1, size // 2) for size in (13, 9, 5)), x], 1)


@MODELS.register_module()
class YOLOv4Neck(BaseModule):
    """Takes CSPDarknet53's three maps, finest first, and returns each with half its channels."""

    def __init__(self) -> None:
        super().__init__()
        self.top = nn.Sequential(
            _alternating(1024, 512, 3), SpatialPyramidPooling(), _alternating(2048, 512, 3)
        )
        self.narrow = nn.ModuleList(leaky_conv(2 * width, width, 1) for width in (256, 128))
        self.lateral = nn.ModuleList(leaky_conv(2 * width, width, 1) for width in (256, 128))
        self.top_down = nn.ModuleList(_alternating(2 * width, width, 5) for width in (256, 128))
        self.halve = nn.ModuleList(leaky_conv(width // 2, width, 3, 2) for width in (256, 512))
        self.bottom_up = nn.ModuleList(_alternating(2 * width, width, 5) for width in (256, 512))

    def forward(self, features: Sequence[Tensor]) -> tuple[Tensor, ...]:
        down = [self.top(features[2])]
        for step, finer in enumerate((features[1], features[0])):
            coarser = F.interpolate(self.narrow[step](down[-1]), size=finer.shape[2:])
            down.append(self.top_down[step](torch.cat([self.lateral[step](finer), coarser], 1)))
        up = [down[2]]
        for step, coarser in enumerate((down[1], down[0])):
            up.append(self.bottom_up[step](torch.cat([self.halve[step](up[-1]), coarser], 1)))
        return tuple(up)
