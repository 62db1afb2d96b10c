"""Assignment for tiny objects, as tried by recipe.py: each box takes its most similar anchors.

Boxes and anchors are compared as Gaussians, by the normalised Wasserstein distance (NWD; Xu et al.,
2022) or by the KL divergence (RFLA; Xu et al., 2022, without its second, smaller-field pass).
"""

import torch
from mmdet.models.task_modules import AssignResult, BaseAssigner
from mmdet.registry import TASK_UTILS
from torchvision.ops import box_convert, box_iou


@TASK_UTILS.register_module()
class RankingAssigner(BaseAssigner):
    def __init__(self, metric, top=3):
        self.metric, self.top = metric, top

    def assign(self, pred_instances, gt_instances, gt_instances_ignore=None, **_):
        anchors, boxes = pred_instances.priors, gt_instances.bboxes
        owners = anchors.new_zeros(len(anchors), dtype=torch.long)
        labels = torch.full_like(owners, -1)
        if len(boxes):
            owners[box_iou(boxes, anchors).amax(0) >= 0.5] = -1  # too good to be background
            nearest = self.distances(boxes, anchors).topk(self.top, largest=False).indices
            owners[nearest] = torch.arange(1, len(boxes) + 1, device=boxes.device)[:, None]
            labels[owners > 0] = gt_instances.labels[owners[owners > 0] - 1]
        return AssignResult(len(boxes), owners, None, labels)

    def distances(self, boxes, anchors):
        centre, size = box_convert(boxes, "xyxy", "cxcywh")[:, None].split(2, -1)
        field_centre, field = box_convert(anchors, "xyxy", "cxcywh").split(2, -1)
        shift = (centre - field_centre) ** 2
        if self.metric == "nwd":
            return (shift + (size - field) ** 2 / 4).sum(-1)
        return ((field**2 + 4 * shift) / size**2 + 2 * (size / field).log()).sum(-1)
