# Faster R-CNN without a pyramid: one map of stride 16, with the same heads and anchor sizes.

_base_ = "faster_rcnn_r50_fpn.py"

model = dict(
    backbone=dict(out_indices=(3,)),
    neck=dict(
        _delete_=True,
        type="ChannelMapper",
        in_channels=[1024],
        out_channels=256,
        kernel_size=1,
        act_cfg=None,
    ),
    rpn_head=dict(anchor_generator=dict(scales=[1, 2, 4, 8, 16], strides=[16])),
    roi_head=dict(bbox_roi_extractor=dict(featmap_strides=[16])),
)
