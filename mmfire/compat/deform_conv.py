"""Deformable convolution as a weighted gather and a matrix product.

torchvision's kernel takes one channel of one pixel at a time, which is slow on a CPU.

N: images. C, O: channels in and out. G: channel groups with offsets of their own.
K: kernel positions. M: output positions, over all images.
"""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor

_POSITIONS_AT_ONCE = 4096  # a whole frame's patches would take half a gigabyte


def deform_conv(features: Tensor, offset: Tensor, weight: Tensor, how: Mapping[str, int]) -> Tensor:
    """(N, O, H, W). `how` holds mmcv's names for the kernel's size, stride, padding and groups."""
    table, rows, shares = _taps(features, offset, how)
    kernel = _by_group(weight, how)
    parts = [
        _patches(table, *part, how).to(weight.dtype) @ kernel.mT
        for part in zip(
            rows.split(_POSITIONS_AT_ONCE), shares.split(_POSITIONS_AT_ONCE), strict=True
        )
    ]
    output = torch.cat(parts, dim=1).transpose(0, 1)
    return output.reshape(len(features), *offset.shape[2:], -1).permute(0, 3, 1, 2)


def input_gradients(
    features: Tensor, offset: Tensor, weight: Tensor, upstream: Tensor, how: Mapping[str, int]
) -> tuple[Tensor, ...]:
    """For the features and for the offsets."""
    through_kernel = _by_position(upstream, how) @ _by_group(weight, how).to(upstream.dtype)
    with torch.enable_grad():
        leaves = features.detach().requires_grad_(), offset.detach().requires_grad_()
        patches = _patches(*_taps(*leaves, how), how)
        return torch.autograd.grad(patches, leaves, through_kernel.float())


def weight_gradient(
    features: Tensor, offset: Tensor, upstream: Tensor, how: Mapping[str, int]
) -> Tensor:
    patches = _patches(*_taps(features, offset, how), how).to(upstream.dtype)
    gradient = _by_position(upstream, how).mT @ patches
    return gradient.view(upstream.shape[1], how["kH"], how["kW"], -1).permute(0, 3, 1, 2)


def _taps(
    features: Tensor, offset: Tensor, how: Mapping[str, int]
) -> tuple[Tensor, Tensor, Tensor]:
    """A table of pixels, and the rows and shares (M, K, G, 4) that bilinear sampling adds up."""
    count, channels, height, width = features.shape
    groups, device = how["deformable_group"], features.device
    table = features.permute(0, 2, 3, 1).reshape(-1, channels // groups).float()
    shifts = offset.float().unflatten(1, (groups, how["kH"], how["kW"], 2))
    shifts = shifts.permute(4, 0, 5, 6, 2, 3, 1)  # y or x, N, H, W, kH, kW, G

    def neighbours(axis: int, name: str, size: int) -> tuple[Tensor, Tensor]:
        start = torch.arange(offset.shape[2 + axis], device=device) * how[f"d{name}"]
        within = torch.arange(how[f"k{name}"], device=device) * how[f"dilation{name}"]
        shape = [1] * 5
        shape[axis], shape[2 + axis] = len(start), len(within)
        place = (start[:, None] + within - how[f"pad{name}"]).view(shape) + shifts[axis]
        below = place.detach().floor()
        pixel = torch.stack([below, below + 1], dim=-1)
        share = torch.stack([1 - (place - below), place - below], dim=-1)
        return pixel.long().clamp(0, size - 1), share * ((pixel >= 0) & (pixel < size))

    (y, y_share), (x, x_share) = neighbours(0, "H", height), neighbours(1, "W", width)
    image = torch.arange(count, device=device).view(-1, 1, 1, 1, 1, 1, 1)
    group = torch.arange(groups, device=device)[:, None]
    rows = ((image * height + y) * width * groups + group)[..., None] + (x * groups)[..., None, :]
    shares = y_share[..., None] * x_share[..., None, :]
    shape = (-1, how["kH"] * how["kW"], groups, 4)
    return table, rows.reshape(shape), shares.reshape(shape)


def _patches(table: Tensor, rows: Tensor, shares: Tensor, how: Mapping[str, int]) -> Tensor:
    """(convolution groups, M, K x a group's channels)"""
    sampled = F.embedding_bag(
        rows.flatten(0, 2), table, per_sample_weights=shares.flatten(0, 2), mode="sum"
    )
    return sampled.view(*rows.shape[:2], how["group"], -1).permute(2, 0, 1, 3).flatten(2)


def _by_group(weight: Tensor, how: Mapping[str, int]) -> Tensor:
    return weight.permute(0, 2, 3, 1).flatten(1).unflatten(0, (how["group"], -1))


def _by_position(maps: Tensor, how: Mapping[str, int]) -> Tensor:
    return maps.permute(0, 2, 3, 1).flatten(0, 2).unflatten(1, (how["group"], -1)).transpose(0, 1)
