# Faster R-CNN with CBAM on every level of its pyramid.

_base_ = "../baselines/faster_rcnn_r50_fpn.py"

model = dict(neck=[_base_.model.neck, dict(type="CBAM", in_channels=256)])
