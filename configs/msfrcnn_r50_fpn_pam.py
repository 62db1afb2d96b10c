# MS-FRCNN (Forests 14(3):616): Faster R-CNN with ResNet-50, FPN, PAM and Gaussian soft-NMS.

_base_ = "baselines/faster_rcnn_r50_fpn.py"

model = dict(
    neck=[_base_.model.neck, dict(type="PAM", in_channels=256)],
    test_cfg=dict(
        rcnn=dict(nms=dict(type="soft_nms", method="gaussian", sigma=0.5, min_score=0.01))
    ),
)
