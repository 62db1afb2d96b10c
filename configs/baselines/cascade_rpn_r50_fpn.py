# Cascade RPN (Vu et al., 2019): one anchor a cell, refined twice, with features aligned to it.

_base_ = "faster_rcnn_r50_fpn.py"

stage = dict(
    type="StageCascadeRPNHead",
    in_channels=256,
    anchor_generator=dict(_base_.model.rpn_head.anchor_generator, ratios=[1.0]),
    reg_decoded_bbox=True,
    loss_bbox=dict(type="IoULoss", mode="linear", loss_weight=7.0),
)
first = dict(
    stage,
    adapt_cfg=dict(type="dilation", dilation=3),
    bridged_feature=True,
    with_cls=False,
    bbox_coder=dict(type="DeltaXYWHBBoxCoder", target_stds=(0.1, 0.1, 0.5, 0.5)),
)
second = dict(
    stage,
    adapt_cfg=dict(type="offset"),
    bbox_coder=dict(type="DeltaXYWHBBoxCoder", target_stds=(0.05, 0.05, 0.1, 0.1)),
    loss_cls=dict(type="CrossEntropyLoss", use_sigmoid=True, loss_weight=0.7),
)
rpn = _base_.model.train_cfg.rpn
model = dict(
    rpn_head=dict(_delete_=True, type="CascadeRPNHead", num_stages=2, stages=[first, second]),
    roi_head=dict(bbox_head=dict(bbox_coder=dict(target_stds=[0.04, 0.04, 0.08, 0.08]))),
    train_cfg=dict(
        rpn=[
            dict(assigner=dict(type="RegionAssigner"), allowed_border=-1, pos_weight=-1),
            dict(
                rpn,
                assigner=dict(
                    type="MaxIoUAssigner", pos_iou_thr=0.7, neg_iou_thr=0.7, min_pos_iou=0.3
                ),
            ),
        ],
        rpn_proposal=dict(nms=dict(iou_threshold=0.8)),
        rcnn=dict(assigner=dict(pos_iou_thr=0.65, neg_iou_thr=0.65)),
    ),
    test_cfg=dict(rpn=dict(nms=dict(iou_threshold=0.8))),
)
