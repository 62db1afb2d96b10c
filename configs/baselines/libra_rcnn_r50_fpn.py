# Libra R-CNN (Pang et al., 2019): a balanced pyramid, IoU-balanced sampling and balanced L1 loss.

_base_ = "faster_rcnn_r50_fpn.py"

model = dict(
    neck=[
        _base_.model.neck,
        dict(type="BFP", in_channels=256, num_levels=5, refine_level=2, refine_type="non_local"),
    ],
    roi_head=dict(bbox_head=dict(loss_bbox=dict(_delete_=True, type="BalancedL1Loss"))),
    train_cfg=dict(
        rpn=dict(sampler=dict(neg_pos_ub=5)),
        rcnn=dict(
            sampler=dict(
                type="CombinedSampler",
                pos_sampler=dict(type="InstanceBalancedPosSampler"),
                neg_sampler=dict(type="IoUBalancedNegSampler", num_bins=3),
            )
        ),
    ),
)
