"""Variants of the region proposal network (RPN): attention, guided anchors, and ranked anchors.

By IoU, a flame of ten pixels matches almost no anchor and a large fire dozens. `RankingAssigner`
gives each box its few most similar anchors instead. It compares them as Gaussians, by the
Wasserstein distance (NWD; Xu et al., 2022) or the KL divergence (RFLA; Xu et al., 2022, without its
second pass over smaller fields).
"""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models import GARPNHead, RPNHead
from mmdet.models.task_modules import AssignResult, BaseAssigner
from mmdet.registry import MODELS, TASK_UTILS
from mmdet.structures.bbox import bbox_overlaps, bbox_xyxy_to_cxcywh
from mmengine.structures import InstanceData
from torch import Tensor

_UNDECIDED = -1
_TOO_GOOD_FOR_BACKGROUND = 0.5


@MODELS.register_module()
class AttentiveRPNHead(RPNHead):
    """An RPN with attention on its input alone, where the MS-FRCNN paper's text puts PAM."""

    def __init__(self, attention: dict, **options: Any) -> None:
        super().__init__(**options)
        self.attention = MODELS.build(attention)

    def forward(self, features: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """Return each level's anchor scores and box deltas, computed after attention."""
        return super().forward(self.attention(features))


@MODELS.register_module()
class GuidedRPNHead(GARPNHead):
    """Guided Anchoring's RPN (Wang et al., 2019), without two faults of MMDetection 3.3's."""

    def loss_loc_single(
        self, loc_pred: Tensor, loc_target: Tensor, loc_weight: Tensor, avg_factor: float
    ) -> Tensor:
        """Return the location loss of one level. `loc_target` is 1 at the centres of objects.

        MMDetection passes it on as a class label. With one class, the focal loss reads 0 as the
        object and 1 as background, so the location filter would learn to keep the background.
        """
        return super().loss_loc_single(loc_pred, 1 - loc_target, loc_weight, avg_factor)

    def _predict_by_feat_single(
        self,
        cls_scores: list[Tensor],
        bbox_preds: list[Tensor],
        mlvl_anchors: list[Tensor],
        mlvl_masks: list[Tensor],
        *args: Any,
        **kwargs: Any,
    ) -> InstanceData:
        # MMDetection's head fails when its location filter lets no anchor through.
        if any(mask.any() for mask in mlvl_masks):
            return super()._predict_by_feat_single(
                cls_scores, bbox_preds, mlvl_anchors, mlvl_masks, *args, **kwargs
            )
        nothing = cls_scores[0].new_zeros(0)
        return InstanceData(bboxes=nothing.view(0, 4), scores=nothing, labels=nothing.long())


@TASK_UTILS.register_module()
class RankingAssigner(BaseAssigner):
    """An anchor that lies in an ignored box by more than `ignore_iof_thr` is not background."""

    def __init__(self, metric: str = "nwd", top: int = 3, ignore_iof_thr: float = 1) -> None:
        if metric not in ("nwd", "kld"):
            raise ValueError(f"the metric must be nwd or kld, not {metric!r}")
        self.metric, self.top, self.ignore_iof_thr = metric, top, ignore_iof_thr

    def assign(
        self,
        pred_instances: InstanceData,
        gt_instances: InstanceData,
        gt_instances_ignore: InstanceData | None = None,
        **_: Any,
    ) -> AssignResult:
        """Make the `top` nearest anchors of each true box its positives."""
        anchors, boxes = pred_instances.priors, gt_instances.bboxes
        assigned = anchors.new_zeros(len(anchors), dtype=torch.long)  # boxes count from 1
        if gt_instances_ignore:
            inside = bbox_overlaps(anchors, gt_instances_ignore.bboxes, mode="iof")
            assigned[(inside > self.ignore_iof_thr).any(1)] = _UNDECIDED
        assigned[(bbox_overlaps(anchors, boxes) >= _TOO_GOOD_FOR_BACKGROUND).any(1)] = _UNDECIDED
        nearest = self._distances(boxes, anchors).topk(self.top, largest=False).indices
        numbers = torch.arange(1, len(boxes) + 1, device=boxes.device).repeat_interleave(self.top)
        assigned.scatter_reduce_(0, nearest.flatten(), numbers, "amax")
        labels = torch.full_like(assigned, -1)
        labels[assigned > 0] = gt_instances.labels[assigned[assigned > 0] - 1]
        return AssignResult(len(boxes), assigned, None, labels)

    def _distances(self, boxes: Tensor, anchors: Tensor) -> Tensor:
        """(boxes, anchors), up to a monotonic function: only their order matters."""
        centre, size = bbox_xyxy_to_cxcywh(boxes)[:, None].split(2, -1)
        anchor_centre, anchor_size = bbox_xyxy_to_cxcywh(anchors).split(2, -1)
        shift = (centre - anchor_centre) ** 2
        if self.metric == "nwd":
            return (shift + (size - anchor_size) ** 2 / 4).sum(-1)
        return ((anchor_size**2 + 4 * shift) / size**2 + 2 * (size / anchor_size).log()).sum(-1)
