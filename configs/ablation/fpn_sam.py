# Faster R-CNN with SAM on every level of its pyramid.

_base_ = "../baselines/faster_rcnn_r50_fpn.py"

model = dict(neck=[_base_.model.neck, dict(type="SAM", in_channels=256)])
