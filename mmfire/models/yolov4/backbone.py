"""CSPDarknet-53 with Mish. It has no pretrained weights here."""

import torch
from mmdet.registry import MODELS
from mmengine.model import BaseModule
from torch import Tensor, nn

from mmfire.models.yolov4.layers import mish_conv


class Residual(nn.Module):
    def __init__(self, channels: int, hidden: int) -> None:
        super().__init__()
        self.narrow, self.widen = mish_conv(channels, hidden, 1), mish_conv(hidden, channels, 3)
        # Starting as the identity speeds up a short schedule.
        nn.init.zeros_(self.widen.get_parameter("1.weight"))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.widen(self.narrow(x))


class CrossStage(nn.Module):
    """Halves the resolution, then sends one part through the residual blocks and one past them."""

    def __init__(self, channels: int, blocks: int, part: int) -> None:
        super().__init__()
        self.down = mish_conv(channels // 2, channels, 3, stride=2)
        self.bypass = mish_conv(channels, part, 1)
        self.blocks = nn.Sequential(
            mish_conv(channels, part, 1),
            *(Residual(part, channels // 2) for _ in range(blocks)),
            mish_conv(part, part, 1),
        )
        self.join = mish_conv(2 * part, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        x = self.down(x)
        return self.join(torch.cat([self.blocks(x), self.bypass(x)], 1))


@MODELS.register_module()
class CSPDarknet53(BaseModule):
    """Returns maps of 256, 512 and 1024 channels at strides 8, 16 and 32."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            mish_conv(3, 32, 3), CrossStage(64, 1, 64), CrossStage(128, 2, 64)
        )
        self.stages = nn.ModuleList(
            CrossStage(channels, blocks, channels // 2)
            for channels, blocks in ((256, 8), (512, 8), (1024, 4))
        )

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        maps = [self.stem(images)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return tuple(maps[1:])
