# Faster R-CNN on Inception v3 with a feature pyramid.

_base_ = "faster_rcnn_r50_fpn.py"

model = dict(
    backbone=dict(type="InceptionV3Backbone", name="inception_v3.tv_in1k"),
    data_preprocessor=dict(mean=[127.5] * 3, std=[127.5] * 3),
    neck=dict(in_channels=[192, 288, 768, 2048]),
)
