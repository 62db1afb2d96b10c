"""A vision transformer as a backbone, and the neck that turns its patches into a feature map.

Self-supervised features (DINOv2; Oquab et al., 2024) tell smoke from cloud and flames from lamps
at places that training never showed. They cost too much to be computed for a whole large frame.
"""

from collections.abc import Sequence
from typing import Any

import timm
import torch
import torch.nn.functional as F
from mmdet.registry import MODELS
from timm.layers import LayerNorm2d
from torch import Tensor, nn

from mmfire.models.backbones import TimmBackbone


@MODELS.register_module()
class TimmTransformer(TimmBackbone):
    """One of timm's plain vision transformers with a class token, for pictures of any size.

    Returns an (N, C, rows, columns) map of the patches after each block in `out_indices`.
    The blocks up to `frozen_index` are not trained.
    """

    config_key = "model.scene_detector.backbone"

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        """Return feature maps with one position for each patch of the (N, 3, H, W) images."""
        network = self.network
        patches = network.patch_embed.proj(images)
        grid = network.pos_embed[:, 1:].reshape(1, *network.patch_embed.grid_size, -1)
        # Bilinear, because timm's own resampling cannot be exported.
        positions = F.interpolate(grid.permute(0, 3, 1, 2), patches.shape[2:], mode="bilinear")
        class_token = (network.cls_token + network.pos_embed[:, :1]).expand(images.shape[0], -1, -1)
        tokens = torch.cat([class_token, (patches + positions).flatten(2).transpose(1, 2)], 1)
        tokens, maps = tokens.to(patches.dtype), []
        for index, block in enumerate(network.blocks[: max(self.out_indices) + 1]):
            block.attn.fused_attn = not images.is_cpu  # on a CPU, it takes twice as long in bf16
            tokens = _residual(tokens, block.attn(block.norm1(tokens)), block.ls1)
            tokens = _residual(tokens, block.mlp(block.norm2(tokens)), block.ls2)
            if index in self.out_indices:
                ones = tokens.new_ones(network.embed_dim)  # torch 2.1 cannot export it without
                normalised = F.layer_norm(tokens[:, 1:], [network.embed_dim], ones, 0 * ones)
                maps.append(normalised.transpose(1, 2).reshape_as(patches))
        return tuple(maps)

    def _create(self, pretrained: bool) -> Any:
        network: Any = timm.create_model(self.name, pretrained, num_classes=0)
        network.norm = nn.Identity()
        return network

    def _layers_up_to(self, index: int | None) -> list[Any]:
        network = self.network
        if index is None:
            return []
        embedding = [network.patch_embed, network.pos_embed, network.cls_token]
        return [*embedding, *network.blocks[: index + 1]]


def _residual(tokens: Tensor, change: Tensor, layer_scale: nn.Module) -> Tensor:
    """Under autocast, timm's own block would go back to fp32 here, which takes a third longer."""
    gamma = getattr(layer_scale, "gamma", None)
    return tokens + change if gamma is None else tokens + change * gamma.to(change.dtype)


@MODELS.register_module()
class PatchNeck(nn.Module):
    """Joins maps of one size, and splits each of their cells into four.

    A patch's features say what it shows, but not how far that extends. Dilated convolutions let
    each cell see the edges of a large plume.
    """

    def __init__(
        self, in_channels: Sequence[int], channels: int, dilations: Sequence[int] = (1, 2, 4, 8, 1)
    ) -> None:
        super().__init__()
        self.join = nn.Conv2d(sum(in_channels), 4 * channels, 1)
        self.context = nn.Sequential(
            nn.Conv2d(channels, channels, 2, stride=2),
            *(_DilatedBlock(channels, dilation) for dilation in dilations),
            nn.Conv2d(channels, channels, 1),
            nn.Upsample(scale_factor=2.0, mode="bilinear"),
        )
        nn.init.zeros_(self.context[-2].get_parameter("weight"))
        self.blend = nn.Conv2d(channels, channels, 3, padding=1)

    def forward(self, features: Sequence[Tensor]) -> tuple[Tensor]:
        """Join the transformer's maps into one map of twice their height and width."""
        x = F.pixel_shuffle(self.join(torch.cat([*features], 1)), 2)
        x = x + self.context(x)
        return (x + self.blend(F.relu(x)),)


class _DilatedBlock(nn.Sequential):
    def __init__(self, channels: int, dilation: int) -> None:
        super().__init__(
            LayerNorm2d(channels),
            nn.Conv2d(channels, channels, 3, padding=dilation, dilation=dilation),
            nn.GELU(),
            nn.Conv2d(channels, channels, 1),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)
