# Guided Anchoring (Wang et al., 2019): the RPN predicts where anchors lie and what shape they have.

_base_ = "faster_rcnn_r50_fpn.py"

anchors = _base_.model.rpn_head.anchor_generator
model = dict(
    rpn_head=dict(
        _delete_=True,
        type="GuidedRPNHead",
        in_channels=256,
        approx_anchor_generator=dict(
            anchors, scales=None, octave_base_scale=4, scales_per_octave=3
        ),
        square_anchor_generator=dict(anchors, ratios=[1.0]),
        anchor_coder=dict(type="DeltaXYWHBBoxCoder", target_stds=[0.07, 0.07, 0.14, 0.14]),
        bbox_coder=dict(type="DeltaXYWHBBoxCoder", target_stds=[0.07, 0.07, 0.11, 0.11]),
    ),
    roi_head=dict(bbox_head=dict(bbox_coder=dict(target_stds=[0.05, 0.05, 0.1, 0.1]))),
    train_cfg=dict(
        rpn=dict(
            ga_assigner=dict(
                type="ApproxMaxIoUAssigner", pos_iou_thr=0.7, neg_iou_thr=0.3, min_pos_iou=0.3
            ),
            assigner=dict(
                _delete_=True,
                type="MaxIoUAssigner",
                pos_iou_thr=0.7,
                neg_iou_thr=0.3,
                min_pos_iou=0.3,
            ),
            ga_sampler=_base_.model.train_cfg.rpn.sampler,
            center_ratio=0.2,
            ignore_ratio=0.5,
        ),
        rpn_proposal=dict(nms_post=300),
        rcnn=dict(assigner=dict(pos_iou_thr=0.6, neg_iou_thr=0.6)),
    ),
    test_cfg=dict(rpn=dict(nms_post=1000)),
)
