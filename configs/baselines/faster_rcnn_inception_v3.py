# Faster R-CNN on Inception v3.

_base_ = "faster_rcnn_r50.py"

model = dict(
    backbone=dict(type="InceptionV3Backbone", name="inception_v3.tv_in1k"),
    data_preprocessor=dict(mean=[127.5] * 3, std=[127.5] * 3),
    neck=dict(in_channels=[768]),
)
