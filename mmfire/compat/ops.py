"""The functions of `mmcv._ext` that mmfire's models need, from torch and torchvision.

Signatures are mmcv's: results are written into tensors that the caller has allocated.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
import torchvision
from torch import Tensor

from mmfire.boxes import soft_nms
from mmfire.compat.deform_conv import deform_conv, input_gradients, weight_gradient

OPS: dict[str, Callable[..., Any]] = {}


def _op(function: Callable[..., Any]) -> Callable[..., Any]:
    OPS[function.__name__] = function
    return function


def _widened(boxes: Tensor, offset: int) -> Tensor:
    """mmcv's `offset=1` counts the last pixel into a box's width."""
    return boxes.float() + boxes.new_tensor([0, 0, offset, offset])


@_op
def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    return torchvision.ops.nms(_widened(boxes, offset), scores.float(), iou_threshold)


@_op
def softnms(
    boxes: Tensor, scores: Tensor, dets: Tensor, method: int, offset: int, **decay: float
) -> Tensor:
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
    features: Tensor, rois: Tensor, output: Tensor, *_: Tensor, **how: Any
) -> None:
    if how["pool_mode"] != 1:
        raise NotImplementedError("the mmcv op 'roi_align' needs compiled mmcv for max pooling")
    size = how["aligned_height"], how["aligned_width"]
    sampling = how["spatial_scale"], how["sampling_ratio"], how["aligned"]
    output.copy_(torchvision.ops.roi_align(features.float(), rois.float(), size, *sampling))


@_op
def roi_align_backward(
    grad_output: Tensor, rois: Tensor, _y: Tensor, _x: Tensor, grad_input: Tensor, **how: Any
) -> None:
    gradient = torch.ops.torchvision._roi_align_backward(
        grad_output.float(),
        rois.float(),
        how["spatial_scale"],
        how["aligned_height"],
        how["aligned_width"],
        *grad_input.shape,
        how["sampling_ratio"],
        how["aligned"],
    )
    grad_input.copy_(gradient)


@_op
def deform_conv_forward(
    features: Tensor, weight: Tensor, offset: Tensor, output: Tensor, *_: Tensor, **how: int
) -> None:
    output.copy_(deform_conv(features, offset, weight, how))


@_op
def deform_conv_backward_input(
    features: Tensor,
    offset: Tensor,
    grad_output: Tensor,
    grad_features: Tensor,
    grad_offset: Tensor,
    weight: Tensor,
    *_: Tensor,
    **how: int,
) -> None:
    gradients = input_gradients(features, offset, weight, grad_output, how)
    grad_features.copy_(gradients[0])
    grad_offset.copy_(gradients[1])


@_op
def deform_conv_backward_parameters(
    features: Tensor,
    offset: Tensor,
    grad_output: Tensor,
    grad_weight: Tensor,
    *_: Tensor,
    **how: int,
) -> None:
    grad_weight.add_(weight_gradient(features, offset, grad_output, how), alpha=how["scale"])


@_op
def masked_im2col_forward(
    features: Tensor, rows: Tensor, columns: Tensor, patches: Tensor, **how: int
) -> None:
    padded = F.pad(features[0], (how["pad_w"], how["pad_w"], how["pad_h"], how["pad_h"]))
    windows = padded.unfold(1, how["kernel_h"], 1).unfold(2, how["kernel_w"], 1)
    patches.copy_(windows[:, rows, columns].permute(0, 2, 3, 1).flatten(0, 2))


@_op
def masked_col2im_forward(
    values: Tensor, rows: Tensor, columns: Tensor, output: Tensor, **_: int
) -> None:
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
    output.copy_(_focal_loss(logits, labels, weight, **shape))


@_op
def sigmoid_focal_loss_backward(
    logits: Tensor, labels: Tensor, weight: Tensor, grad_input: Tensor, **shape: float
) -> None:
    with torch.enable_grad():
        leaf = logits.detach().requires_grad_()
        loss = _focal_loss(leaf, labels, weight, **shape).sum()
        grad_input.copy_(torch.autograd.grad(loss, leaf)[0])
