# YOLOv4 in its own CSP form. With no pretrained weights, it gets a longer schedule.

_base_ = "../_base_/recipe.py"

model = dict(
    type="SingleStageDetector",
    backbone=dict(type="CSPDarknet53"),
    neck=dict(type="YOLOv4Neck"),
    bbox_head=dict(
        type="YOLOv4Head",
        num_classes=1,
        anchors=[
            [(12, 16), (19, 36), (40, 28)],
            [(36, 75), (76, 55), (72, 146)],
            [(142, 110), (192, 243), (459, 401)],
        ],
    ),
    test_cfg=dict(
        nms_pre=1000, score_thr=0.01, nms=dict(type="nms", iou_threshold=0.5), max_per_img=100
    ),
)
train_dataloader = dict(dataset=dict(lengthen=3))
optim_wrapper = dict(optimizer=dict(lr=1e-3))
