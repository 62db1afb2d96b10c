"""Computations that must come out the same with compiled mmcv and with mmfire's ops.

Run under compiled mmcv, this file writes the reference that the tests compare with:

    micromamba create -y -p DIR -c conda-forge 'mmcv=2.1.0=cpu*' mmdet=3.3.0 'setuptools<80' \\
        torchvision
    OMP_NUM_THREADS=1 DIR/bin/python tests/compat/parity_cases.py
"""

import zlib
from functools import partial
from pathlib import Path

import mmdet
import numpy as np
import torch
from mmcv import ops
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine.config import Config
from mmengine.registry import DefaultScope
from mmengine.structures import InstanceData

REFERENCE = Path(__file__).with_name("compiled_mmcv.npz")


def normal(seed, *shape, scale=1.0):
    values = np.random.RandomState(seed).standard_normal(shape) * scale
    return torch.from_numpy(values.astype(np.float32))


def crowded_boxes(count=80):
    corner = normal(1, count, 2, scale=14) + 30
    return torch.cat([corner, corner + 8 + normal(2, count, 2, scale=20).abs()], 1)


def scores(count=80):
    return normal(3, count).sigmoid()


def with_gradients(output, *inputs):
    return [output, *torch.autograd.grad(output, inputs, normal(9, *output.shape))]


def nms(offset):
    return ops.nms(crowded_boxes(), scores(), 0.4, offset=offset)


def soft_nms(method, offset):
    options = dict(iou_threshold=0.3, sigma=0.5, min_score=0.05, method=method, offset=offset)
    return ops.soft_nms(crowded_boxes(), scores(), **options)


def batched_soft_nms():
    config = dict(type="soft_nms", method="gaussian", sigma=0.3, min_score=0.01)
    return ops.batched_nms(crowded_boxes(), scores(), torch.arange(80) % 3, config)


def roi_align(sampling_ratio, aligned):
    features = normal(4, 2, 3, 14, 18).requires_grad_()
    rois = torch.cat([(torch.arange(10) % 2)[:, None].float(), crowded_boxes(10) - 15], 1)
    output = ops.roi_align(features, rois, (3, 4), 0.25, sampling_ratio, "avg", aligned)
    return with_gradients(output, features)


def deform_conv(stride, padding, dilation, groups, deform_groups):
    features = normal(5, 2, 4, 7, 9).requires_grad_()
    weight = normal(6, 4, 4 // groups, 3, 3).requires_grad_()
    size = [(side + 2 * padding - 2 * dilation - 1) // stride + 1 for side in (7, 9)]
    offset = normal(7, 2, 18 * deform_groups, *size).requires_grad_()
    how = (stride, padding, dilation, groups, deform_groups)
    return with_gradients(
        ops.deform_conv2d(features, offset, weight, *how), features, offset, weight
    )


def faster_rcnn():
    """Stock Faster R-CNN R50-FPN: its losses, the size of every gradient, and its detections."""
    configs = Path(mmdet.__file__).parent / ".mim" / "configs"
    config = Config.fromfile(configs / "_base_" / "models" / "faster-rcnn_r50_fpn.py").model
    config.roi_head.bbox_head.num_classes = 2
    config.train_cfg.rpn_proposal.max_per_img = config.test_cfg.rpn.max_per_img = 40
    config.train_cfg.rpn.sampler.num = 10**5  # takes every anchor, so nothing is left to chance
    config.test_cfg.rcnn.nms = dict(type="soft_nms", method="gaussian", min_score=0.05)
    with DefaultScope.overwrite_default_scope("mmdet"):
        model = MODELS.build(config)
    with torch.no_grad():
        for name, weight in model.named_parameters():
            scale = weight[0].numel() ** -0.5 if weight.dim() > 1 else 0.05
            values = normal(zlib.crc32(name.encode()), *weight.shape, scale=scale)
            weight.copy_(values + (weight.dim() == 1 and name.endswith("weight")))

    shape = (96, 128)
    meta = dict(img_shape=shape, ori_shape=shape, pad_shape=shape, scale_factor=(1.0, 1.0))
    sample = DetDataSample(metainfo=meta)
    boxes = torch.tensor([[10.0, 12, 45, 50], [60, 30, 120, 85]])
    sample.gt_instances = InstanceData(bboxes=boxes, labels=torch.tensor([0, 1]))
    image = normal(8, 1, 3, *shape)
    total, losses = model.train().parse_losses(model.loss(image, [sample]))
    total.backward()
    gradients = [weight.grad.norm() for weight in model.parameters() if weight.grad is not None]
    with torch.no_grad():
        found = model.eval().predict(image, [sample])[0].pred_instances
    losses = torch.stack([losses[name].reshape(()) for name in sorted(losses)])
    return [losses, torch.stack(gradients), found.bboxes, found.scores, found.labels]


CASES = {
    **{f"nms-{offset}": partial(nms, offset) for offset in (0, 1)},
    **{
        f"soft_nms-{method}-{offset}": partial(soft_nms, method, offset)
        for method in ("naive", "linear", "gaussian")
        for offset in (0, 1)
    },
    "batched_soft_nms": batched_soft_nms,
    **{
        f"roi_align-{ratio}-{aligned}": partial(roi_align, ratio, aligned)
        for ratio in (0, 2)
        for aligned in (True, False)
    },
    "deform_conv-plain": partial(deform_conv, 1, 1, 1, 1, 1),
    "deform_conv-grouped": partial(deform_conv, 2, 2, 2, 2, 2),
    "faster_rcnn": faster_rcnn,
}

if __name__ == "__main__":
    assert ops.get_compiler_version()  # only compiled mmcv has one
    arrays = {
        f"{name}.{index}": tensor.detach().numpy()
        for name, case in CASES.items()
        for index, tensor in enumerate(case())
    }
    np.savez_compressed(REFERENCE, **arrays)
