# FCOS (Tian et al., 2019), with its authors' later centre sampling and GIoU loss.

_base_ = "faster_rcnn_r50_fpn.py"

model = dict(
    _delete_=True,
    type="FCOS",
    data_preprocessor=_base_.model.data_preprocessor,
    backbone=_base_.model.backbone,
    neck=dict(
        _base_.model.neck, start_level=1, add_extra_convs="on_output", relu_before_extra_convs=True
    ),
    bbox_head=dict(
        type="FCOSHead",
        num_classes=1,
        in_channels=256,
        strides=[8, 16, 32, 64, 128],
        center_sampling=True,
        norm_on_bbox=True,
        centerness_on_reg=True,
        conv_bias=True,
        loss_bbox=dict(type="GIoULoss"),
    ),
    test_cfg=dict(_base_.model.test_cfg.rcnn, nms_pre=1000),
)
# At the shared rate, its deep head does not learn box sizes within a short schedule.
optim_wrapper = dict(
    paramwise_cfg=dict(custom_keys={"neck": dict(lr_mult=0.25), "bbox_head": dict(lr_mult=0.25)})
)
