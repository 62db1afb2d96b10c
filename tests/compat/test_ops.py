import subprocess
import sys

import numpy as np
import pytest
import torch
import torchvision
from mmcv import ops
from mmdet.models.losses.focal_loss import py_sigmoid_focal_loss

import mmfire  # noqa: F401
from mmfire.training.config import load_config
from tests.compat.parity_cases import CASES, REFERENCE, crowded_boxes, normal, with_gradients
from tests.helpers import save_text


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_compiled_mmcv(name):
    reference = np.load(REFERENCE)
    tolerance = 2e-3 if name == "faster_rcnn" else 2e-5
    for index, tensor in enumerate(CASES[name]()):
        expected = reference[f"{name}.{index}"]
        assert expected.any()
        np.testing.assert_allclose(tensor.detach(), expected, rtol=tolerance, atol=tolerance)


def test_soft_nms_of_nothing():
    dets, kept = ops.soft_nms(torch.zeros(0, 4), torch.zeros(0), method="gaussian")
    assert dets.shape == (0, 5) and len(kept) == 0


# Compiled mmcv has the next two ops for CUDA only, so the references are plain torch.
@pytest.mark.parametrize("kernel", [1, 3])
@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_masked_conv_is_a_convolution_where_the_mask_is_set(kernel, share):
    torch.manual_seed(0)
    conv = ops.MaskedConv2d(3, 5, kernel, padding=kernel // 2)
    features, mask = torch.randn(1, 3, 6, 8), torch.rand(1, 6, 8) < share
    torch.testing.assert_close(conv(features, mask), conv(features) * mask)


def test_focal_loss_and_its_gradient_agree_with_mmdetections_python_version():
    logits, labels = normal(0, 12, 3).requires_grad_(), torch.arange(12) % 4
    ours = ops.sigmoid_focal_loss(logits, labels, 1.5, 0.3, None, "none")
    targets = torch.nn.functional.one_hot(labels)[:, :3]
    theirs = py_sigmoid_focal_loss(logits, targets, gamma=1.5, alpha=0.3, reduction="none")
    torch.testing.assert_close(with_gradients(ours, logits), with_gradients(theirs, logits))


def test_any_other_op_is_named():
    with pytest.raises(NotImplementedError, match="'bbox_overlaps'"):
        ops.bbox_overlaps(crowded_boxes(), crowded_boxes())


def test_a_compiled_module_is_preferred(tmp_path):
    save_text(tmp_path / "mmcv" / "__init__.py", "")
    save_text(tmp_path / "mmcv" / "_ext.py", "nms = 'compiled'")
    code = "import mmfire, mmcv._ext as ext; print(ext.nms)"
    assert (
        subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path).strip() == b"compiled"
    )


def test_a_config_can_build_on_mmdetections_own(tmp_path):
    text = "_base_ = 'mmdet::_base_/models/retinanet_r50_fpn.py'\ndata = dict()"
    assert load_config(save_text(tmp_path / "mine.py", text)).model.type == "RetinaNet"


@pytest.mark.parametrize(
    ("size", "kernel", "stride", "padding", "dilation", "groups", "offset_groups"),
    [
        ((9, 11), (3, 2), (2, 1), (1, 2), (1, 2), 2, 4),
        ((50, 60), (3, 3), (1, 1), (1, 1), (1, 1), 1, 1),  # more positions than one pass takes
    ],
)
def test_values_and_gradients_are_those_of_torchvision(
    size, kernel, stride, padding, dilation, groups, offset_groups
):
    from mmcv.ops import deform_conv2d

    torch.manual_seed(0)
    features, weight = torch.randn(2, 8, *size), torch.randn(6, 8 // groups, *kernel)
    how = stride, padding, dilation
    shape = torch.nn.functional.conv2d(features, weight, None, *how, groups).shape
    offset = 3 * torch.randn(2, 2 * offset_groups * kernel[0] * kernel[1], *shape[2:])
    inputs = [tensor.requires_grad_() for tensor in (features, offset, weight)]
    upstream = torch.randn(shape)

    outputs = (
        deform_conv2d(*inputs, *how, groups, offset_groups),
        torchvision.ops.deform_conv2d(*inputs, None, *how),
    )
    ours, theirs = ([out, *torch.autograd.grad(out, inputs, upstream)] for out in outputs)
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=1e-3)
