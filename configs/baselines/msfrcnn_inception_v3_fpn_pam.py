# MS-FRCNN on Inception v3.

_base_ = "../msfrcnn_r50_fpn_pam.py"

model = dict(
    backbone=dict(type="InceptionV3Backbone", name="inception_v3.tv_in1k"),
    data_preprocessor=dict(mean=[127.5] * 3, std=[127.5] * 3),
)
_base_.model.neck[0].in_channels = [192, 288, 768, 2048]
