# Faster R-CNN with SE on its one feature map.

_base_ = "../baselines/faster_rcnn_r50.py"

model = dict(neck=[_base_.model.neck, dict(type="SE", in_channels=256)])
