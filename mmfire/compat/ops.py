"""The functions of `mmcv._ext` that mmfire's models need, from torch and torchvision.

Signatures are mmcv's: results are written into tensors that the caller has allocated.

Deformable convolution is a weighted gather and a matrix product here, because torchvision's kernel
takes one channel of one pixel at a time, which is slow on a CPU. Its shapes use these letters.
N: images. C, O: channels in and out. G: channel groups with offsets of their own.
K: kernel positions. M: output positions, over all images.
"""

from collections.abc import Callable, Mapping
from typing import Any

import torch
import torch.nn.functional as F
import torchvision
from torch import Tensor

from mmfire.boxes import soft_nms

OPS: dict[str, Callable[..., Any]] = {}

_POSITIONS_AT_ONCE = 4096  # a whole frame's patches would take half a gigabyte


def _op(function: Callable[..., Any]) -> Callable[..., Any]:
    OPS[function.__name__] = function
    return function


def _widened(boxes: Tensor, offset: int) -> Tensor:
    """mmcv's `offset=1` counts the last pixel into a box's width."""
    return boxes.float() + boxes.new_tensor([0, 0, offset, offset])


@_op
def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    """The indices of the (N, 4) boxes that non-maximum suppression keeps."""
    return torchvision.ops.nms(_widened(boxes, offset), scores.float(), iou_threshold)


@_op
def softnms(
    boxes: Tensor, scores: Tensor, dets: Tensor, method: int, offset: int, **decay: float
) -> Tensor:
    """The indices of the boxes kept. `dets` (N, 5) gets them with their decayed scores."""
    kept, decayed = soft_nms(
        _widened(boxes, offset).numpy(force=True),
        scores.float().numpy(force=True),
        ("naive", "linear", "gaussian")[method],
        **decay,
    )
    indices = torch.from_numpy(kept)
    dets[: len(kept), :4] = boxes[indices]
    dets[: len(kept), 4] = torch.from_numpy(decayed)
    return indices


@_op
def roi_align_forward(
    features: Tensor, rois: Tensor, output: Tensor, *_: Tensor, **options: Any
) -> None:
    """Average pooling of (K, 5) regions into `output`."""
    if options["pool_mode"] != 1:
        raise NotImplementedError("the mmcv op 'roi_align' needs compiled mmcv for max pooling")
    size = options["aligned_height"], options["aligned_width"]
    sampling = options["spatial_scale"], options["sampling_ratio"], options["aligned"]
    output.copy_(torchvision.ops.roi_align(features.float(), rois.float(), size, *sampling))


@_op
def roi_align_backward(
    grad_output: Tensor, rois: Tensor, _y: Tensor, _x: Tensor, grad_input: Tensor, **options: Any
) -> None:
    """The gradient of the features, into `grad_input`."""
    gradient = torch.ops.torchvision._roi_align_backward(
        grad_output.float(),
        rois.float(),
        options["spatial_scale"],
        options["aligned_height"],
        options["aligned_width"],
        *grad_input.shape,
        options["sampling_ratio"],
        options["aligned"],
    )
    grad_input.copy_(gradient)


@_op
def deform_conv_forward(
    features: Tensor, weight: Tensor, offset: Tensor, output: Tensor, *_: Tensor, **options: int
) -> None:
    """Deformable convolution, into `output`."""
    output.copy_(_deform_conv(features, offset, weight, options))


@_op
def deform_conv_backward_input(
    features: Tensor,
    offset: Tensor,
    grad_output: Tensor,
    grad_features: Tensor,
    grad_offset: Tensor,
    weight: Tensor,
    *_: Tensor,
    **options: int,
) -> None:
    """The gradients of the features and of the offsets."""
    gradients = _deform_input_gradients(features, offset, weight, grad_output, options)
    grad_features.copy_(gradients[0])
    grad_offset.copy_(gradients[1])


@_op
def deform_conv_backward_parameters(
    features: Tensor,
    offset: Tensor,
    grad_output: Tensor,
    grad_weight: Tensor,
    *_: Tensor,
    **options: int,
) -> None:
    """Add the kernel's gradient to `grad_weight`."""
    grad_weight.add_(
        _deform_weight_gradient(features, offset, grad_output, options), alpha=options["scale"]
    )


@_op
def masked_im2col_forward(
    features: Tensor, rows: Tensor, columns: Tensor, patches: Tensor, **options: int
) -> None:
    """The kernel's windows at the masked positions, into `patches`."""
    padded = F.pad(
        features[0], (options["pad_w"], options["pad_w"], options["pad_h"], options["pad_h"])
    )
    windows = padded.unfold(1, options["kernel_h"], 1).unfold(2, options["kernel_w"], 1)
    patches.copy_(windows[:, rows, columns].permute(0, 2, 3, 1).flatten(0, 2))


@_op
def masked_col2im_forward(
    values: Tensor, rows: Tensor, columns: Tensor, output: Tensor, **_: int
) -> None:
    """Write `values` to the masked positions of `output`."""
    output[0, :, rows, columns] = values.to(output.dtype)


def _focal_loss(
    logits: Tensor, labels: Tensor, weight: Tensor, gamma: float, alpha: float
) -> Tensor:
    # A label equal to the number of classes is background.
    targets = labels[:, None] == torch.arange(logits.shape[1], device=labels.device)
    loss = torchvision.ops.sigmoid_focal_loss(logits.float(), targets.float(), alpha, gamma)
    return loss * weight[labels, None] if weight.numel() else loss


@_op
def sigmoid_focal_loss_forward(
    logits: Tensor, labels: Tensor, weight: Tensor, output: Tensor, **shape: float
) -> None:
    """The focal loss of each of (N, classes) logits, into `output`."""
    output.copy_(_focal_loss(logits, labels, weight, **shape))


@_op
def sigmoid_focal_loss_backward(
    logits: Tensor, labels: Tensor, weight: Tensor, grad_input: Tensor, **shape: float
) -> None:
    """The gradient of the summed focal loss, into `grad_input`."""
    with torch.enable_grad():
        leaf = logits.detach().requires_grad_()
        loss = _focal_loss(leaf, labels, weight, **shape).sum()
        grad_input.copy_(torch.autograd.grad(loss, leaf)[0])


def _deform_conv(
    features: Tensor, offset: Tensor, weight: Tensor, options: Mapping[str, int]
) -> Tensor:
    """Convolve (N, C, H, W) features at `offset` pixels from the usual places, to (N, O, H', W').

    `options` holds the kernel's size, stride, padding and groups, under mmcv's names.
    """
    table, rows, fractions = _taps(features, offset, options)
    kernel = _by_group(weight, options)
    chunks = [
        _patches(table, *chunk, options).to(weight.dtype) @ kernel.mT
        for chunk in zip(
            rows.split(_POSITIONS_AT_ONCE), fractions.split(_POSITIONS_AT_ONCE), strict=True
        )
    ]
    output = torch.cat(chunks, dim=1).transpose(0, 1)
    return output.reshape(len(features), *offset.shape[2:], -1).permute(0, 3, 1, 2)


def _deform_input_gradients(
    features: Tensor, offset: Tensor, weight: Tensor, upstream: Tensor, options: Mapping[str, int]
) -> tuple[Tensor, ...]:
    """The gradients of the features and of the offsets, given `upstream`, that of the output."""
    through_kernel = _by_position(upstream, options) @ _by_group(weight, options).to(upstream.dtype)
    with torch.enable_grad():
        leaves = features.detach().requires_grad_(), offset.detach().requires_grad_()
        patches = _patches(*_taps(*leaves, options), options)
        return torch.autograd.grad(patches, leaves, through_kernel.float())


def _deform_weight_gradient(
    features: Tensor, offset: Tensor, upstream: Tensor, options: Mapping[str, int]
) -> Tensor:
    """The gradient of the kernel, given `upstream`, that of the output."""
    patches = _patches(*_taps(features, offset, options), options).to(upstream.dtype)
    gradient = _by_position(upstream, options).mT @ patches
    return gradient.view(upstream.shape[1], options["kH"], options["kW"], -1).permute(0, 3, 1, 2)


def _taps(
    features: Tensor, offset: Tensor, options: Mapping[str, int]
) -> tuple[Tensor, Tensor, Tensor]:
    """A table of pixels, and the rows and fractions (M, K, G, 4) that bilinear sampling adds up."""
    count, channels, height, width = features.shape
    groups, device = options["deformable_group"], features.device
    table = features.permute(0, 2, 3, 1).reshape(-1, channels // groups).float()
    shifts = offset.float().unflatten(1, (groups, options["kH"], options["kW"], 2))
    shifts = shifts.permute(4, 0, 5, 6, 2, 3, 1)  # y or x, N, H, W, kH, kW, G

    def neighbours(axis: int, name: str, size: int) -> tuple[Tensor, Tensor]:
        start = torch.arange(offset.shape[2 + axis], device=device) * options[f"d{name}"]
        within = torch.arange(options[f"k{name}"], device=device) * options[f"dilation{name}"]
        shape = [1] * 5
        shape[axis], shape[2 + axis] = len(start), len(within)
        place = (start[:, None] + within - options[f"pad{name}"]).view(shape) + shifts[axis]
        below = place.detach().floor()
        pixel = torch.stack([below, below + 1], dim=-1)
        fraction = torch.stack([1 - (place - below), place - below], dim=-1)
        return pixel.long().clamp(0, size - 1), fraction * ((pixel >= 0) & (pixel < size))

    (y, y_fraction), (x, x_fraction) = neighbours(0, "H", height), neighbours(1, "W", width)
    image = torch.arange(count, device=device).view(-1, 1, 1, 1, 1, 1, 1)
    group = torch.arange(groups, device=device)[:, None]
    rows = ((image * height + y) * width * groups + group)[..., None] + (x * groups)[..., None, :]
    fractions = y_fraction[..., None] * x_fraction[..., None, :]
    shape = (-1, options["kH"] * options["kW"], groups, 4)
    return table, rows.reshape(shape), fractions.reshape(shape)


def _patches(table: Tensor, rows: Tensor, fractions: Tensor, options: Mapping[str, int]) -> Tensor:
    """(convolution groups, M, K x a group's channels)"""
    sampled = F.embedding_bag(
        rows.flatten(0, 2), table, per_sample_weights=fractions.flatten(0, 2), mode="sum"
    )
    return sampled.view(*rows.shape[:2], options["group"], -1).permute(2, 0, 1, 3).flatten(2)


def _by_group(weight: Tensor, options: Mapping[str, int]) -> Tensor:
    return weight.permute(0, 2, 3, 1).flatten(1).unflatten(0, (options["group"], -1))


def _by_position(maps: Tensor, options: Mapping[str, int]) -> Tensor:
    return (
        maps.permute(0, 2, 3, 1).flatten(0, 2).unflatten(1, (options["group"], -1)).transpose(0, 1)
    )
