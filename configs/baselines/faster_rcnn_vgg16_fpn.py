# Faster R-CNN on VGG-16 with a feature pyramid.

_base_ = "faster_rcnn_r50_fpn.py"

model = dict(
    backbone=dict(name="vgg16.tv_in1k", out_indices=(2, 3, 4, 5)),
    neck=dict(in_channels=[256, 512, 512, 512]),
)
optim_wrapper = dict(optimizer=dict(lr=1e-4))  # VGG has no batch norm
