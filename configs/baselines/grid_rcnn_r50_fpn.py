# Grid R-CNN (Lu et al., 2019): boxes come from heat maps of nine points, not from regression.

_base_ = "faster_rcnn_r50_fpn.py"

extractor = _base_.model.roi_head.bbox_roi_extractor
model = dict(
    type="GridRCNN",
    roi_head=dict(
        type="GridRoIHead",
        bbox_head=dict(with_reg=False),
        grid_roi_extractor=dict(extractor, roi_layer=dict(extractor.roi_layer, output_size=14)),
        grid_head=dict(type="GridHead", grid_points=9, in_channels=256),
    ),
    # The grid head costs 2 GFLOPs a box, so it learns from a sample of them.
    train_cfg=dict(rcnn=dict(pos_radius=1, max_num_grid=16)),
    test_cfg=dict(rcnn=dict(nms=dict(iou_threshold=0.3))),
)
