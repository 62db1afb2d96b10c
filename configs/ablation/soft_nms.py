# Faster R-CNN with Gaussian soft-NMS.

_base_ = "../baselines/faster_rcnn_r50.py"

model = dict(
    test_cfg=dict(
        rcnn=dict(nms=dict(type="soft_nms", method="gaussian", sigma=0.5, min_score=0.01))
    )
)
