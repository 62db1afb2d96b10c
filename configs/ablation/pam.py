# Faster R-CNN with PAM on its one feature map.

_base_ = "../baselines/faster_rcnn_r50.py"

model = dict(neck=[_base_.model.neck, dict(type="PAM", in_channels=256)])
