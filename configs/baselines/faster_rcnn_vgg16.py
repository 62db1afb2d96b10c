# Faster R-CNN on VGG-16.

_base_ = "faster_rcnn_r50.py"

model = dict(
    backbone=dict(name="vgg16.tv_in1k", out_indices=(4,)),
    neck=dict(in_channels=[512]),
)
optim_wrapper = dict(optimizer=dict(lr=1e-4))  # VGG has no batch norm
