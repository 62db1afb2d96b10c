# Cascade R-CNN (Cai and Vasconcelos, 2018): three RoI heads, each asking for a higher IoU.

_base_ = "faster_rcnn_r50_fpn.py"

head, rcnn = _base_.model.roi_head.bbox_head, _base_.model.train_cfg.rcnn
heads, stages = [], []
for iou, std in ((0.5, 0.1), (0.6, 0.05), (0.7, 0.033)):
    coder = dict(head.bbox_coder, target_stds=[std, std, 2 * std, 2 * std])
    heads.append(dict(head, bbox_coder=coder, reg_class_agnostic=True))
    stages.append(dict(rcnn, assigner=dict(rcnn.assigner, pos_iou_thr=iou, neg_iou_thr=iou)))

model = dict(
    type="CascadeRCNN",
    roi_head=dict(
        type="CascadeRoIHead", num_stages=3, stage_loss_weights=[1, 0.5, 0.25], bbox_head=heads
    ),
    train_cfg=dict(rcnn=stages),
)
