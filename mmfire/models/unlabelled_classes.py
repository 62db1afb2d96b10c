"""Training MMDetection's detectors on sources that do not label every class.

Each training sample has `unlabelled_regions`, with `bboxes` (K, 4) in the pixels of the crop and
`labels` (K,). Inside such a box that class is not labelled, so what has no label there may still
show it. C is the number of classes.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from mmdet.models import (
    BBoxHead,
    CascadeRPNHead,
    CrossEntropyLoss,
    FCOSHead,
    GARPNHead,
    RetinaHead,
    RPNHead,
    SingleStageDetector,
    TwoStageDetector,
)
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from torch import Tensor, nn

from mmfire.errors import TrainingError
from mmfire.models.compact import CompactDetector
from mmfire.models.rpn import GuidedRPNHead
from mmfire.models.yolov4 import YOLOv4Head

_IMPOSSIBLE = -1e4  # a logit with no probability; it is finite so that no NaN can arise

# A convolution that gives logits, and (C, channels of an anchor): whether each class bears on each.
_ScoreLayer = tuple[nn.Module, Tensor]


def ignore_unlabelled_classes(detector: nn.Module) -> None:
    """Change this detector so that it does not learn a class as background where it is unlabelled.

    - In a softmax RoI head, a background RoI whose centre lies in such a region counts as right if
      it is called either background or the unlabelled class.
    - In a dense head, no gradient may lower that class's score, or the objectness, at a cell whose
      centre lies in the region. The logged loss still includes those cells. An RPN therefore learns
      background only from images that label every class, and the data must hold some.

    A batch without such regions has exactly the usual loss and gradients. The weights keep their
    names. `CompactDetector` is left as it is, because its loss reads the regions itself.

    Raises:
        TrainingError: The detector has a head that is not supported. It is then unchanged.
    """
    if isinstance(detector, CompactDetector):
        return
    box_heads = [module for module in detector.modules() if isinstance(module, BBoxHead)]
    if isinstance(detector, TwoStageDetector) and detector.with_rpn and box_heads:
        for head in box_heads:
            if type(head.loss_cls) is not CrossEntropyLoss or head.loss_cls.use_sigmoid:
                raise _unsupported(head)
        classes = box_heads[0].num_classes
        layers = _objectness_layers(detector.rpn_head, classes)
    elif isinstance(detector, SingleStageDetector):
        layers = _class_score_layers(detector.bbox_head)
    else:
        raise _unsupported(detector)

    # Heads are not given the samples, so the detector's loss passes the regions to them.
    masking = _LossMasking()
    vars(detector)["loss"] = partial(masking.detector_loss, detector.loss)
    for head in box_heads:
        vars(head)["loss"] = partial(masking.box_head_loss, head.loss)
    for layer, channel_classes in layers:
        layer.register_forward_hook(partial(masking.mask_gradient, channel_classes))


class _LossMasking:
    """Holds the regions of one batch while its loss is computed."""

    def __init__(self) -> None:
        self.regions: list[InstanceData | None] = []
        self.input_size = (0, 0)

    def detector_loss(
        self,
        loss: Callable[..., dict],
        batch_inputs: Tensor,
        batch_data_samples: list[DetDataSample],
    ) -> dict:
        self.regions = [sample.get("unlabelled_regions") for sample in batch_data_samples]
        self.input_size = (batch_inputs.shape[2], batch_inputs.shape[3])
        try:
            return loss(batch_inputs, batch_data_samples)
        finally:
            self.regions = []

    def box_head_loss(
        self,
        loss: Callable[..., dict],
        cls_score: Tensor,
        bbox_pred: Tensor | None,
        rois: Tensor,
        labels: Tensor,
        *args: Any,
        **kwargs: Any,
    ) -> dict:
        """Add the unlabelled classes' probability to the background's, for background RoIs."""
        if any(self.regions):
            classes = cls_score.shape[1] - 1  # the background comes last
            centres = (rois[:, 1:3] + rois[:, 3:5]) / 2
            by_image = self._unlabelled_at(centres, classes)
            unlabelled = by_image[rois[:, 0].long(), torch.arange(len(rois), device=rois.device)]
            unlabelled &= (labels == classes)[:, None]
            logits, background = cls_score.split([classes, 1], dim=1)
            merged = torch.cat([logits.masked_fill(~unlabelled, _IMPOSSIBLE), background], dim=1)
            cls_score = torch.cat(
                [logits.masked_fill(unlabelled, _IMPOSSIBLE), merged.logsumexp(1, keepdim=True)], 1
            )
        return loss(cls_score, bbox_pred, rois, labels, *args, **kwargs)

    def mask_gradient(
        self, channel_classes: Tensor, layer: nn.Module, inputs: Any, logits: Tensor
    ) -> None:
        """A forward hook for a layer that gives (N, channels, H, W) logits of sigmoid scores."""
        if not (any(self.regions) and logits.requires_grad):
            return
        rows, columns = (
            (torch.arange(cells, device=logits.device) + 0.5) * pixels / cells
            for cells, pixels in zip(logits.shape[2:], self.input_size, strict=True)
        )
        centres = torch.cartesian_prod(rows, columns).flip(1)
        unlabelled = self._unlabelled_at(centres, len(channel_classes))
        ignored = (unlabelled[..., None] & channel_classes.to(logits.device)).any(2)
        anchors = logits.shape[1] // channel_classes.shape[1]
        ignored = ignored.mT.repeat(1, anchors, 1).reshape(logits.shape)
        # Only a negative target gives a positive gradient, so labelled boxes are still learnt.
        logits.register_hook(lambda gradient: gradient.masked_fill(ignored & (gradient > 0), 0))

    def _unlabelled_at(self, points: Tensor, classes: int) -> Tensor:
        """(N, P, C): whether each class is unlabelled in each image at (P, 2) points, as x, y."""
        unlabelled = points.new_zeros((len(self.regions), len(points), classes), dtype=torch.bool)
        for image, regions in enumerate(self.regions):
            if regions:
                boxes = regions.bboxes.to(points.device)
                inside = (points[:, None] >= boxes[:, :2]) & (points[:, None] <= boxes[:, 2:])
                point, region = inside.all(2).nonzero().T
                unlabelled[image, point, regions.labels.to(points.device)[region]] = True
        return unlabelled


def _objectness_layers(head: nn.Module, classes: int) -> list[_ScoreLayer]:
    if isinstance(head, CascadeRPNHead):
        stages = [stage for stage in head.stages if stage.with_cls]
        layers = [stage.rpn_cls for stage in stages]
    elif isinstance(head, GARPNHead):
        # In MMDetection's own head, the location score means the opposite; see GuidedRPNHead.
        location = [head.conv_loc] if isinstance(head, GuidedRPNHead) else []
        stages, layers = [head], [head.conv_cls, *location]
    elif isinstance(head, RPNHead):
        stages, layers = [head], [head.rpn_cls]
    else:
        raise _unsupported(head)
    if not all(stage.use_sigmoid_cls for stage in stages):
        raise _unsupported(head)
    return [(layer, torch.ones(classes, 1, dtype=torch.bool)) for layer in layers]


def _class_score_layers(head: Any) -> list[_ScoreLayer]:
    # Subclasses are refused, because many of them learn background through further layers.
    if type(head) not in (FCOSHead, RetinaHead, YOLOv4Head):
        raise _unsupported(head)
    each_class = torch.eye(head.num_classes, dtype=torch.bool)
    if isinstance(head, YOLOv4Head):
        box_and_objectness = torch.tensor([False] * 4 + [True]).expand(head.num_classes, 5)
        channel_classes = torch.cat([box_and_objectness, each_class], dim=1)
        return [(layer, channel_classes) for layer in head.predictors]
    if not head.use_sigmoid_cls:
        raise _unsupported(head)
    return [(head.conv_cls if isinstance(head, FCOSHead) else head.retina_cls, each_class)]


def _unsupported(module: nn.Module) -> TrainingError:
    return TrainingError(
        f"some sources do not label every class, and this config's {type(module).__name__} would "
        "learn those classes as background. Keep only the classes that all sources label, or use "
        "another config, such as msfrcnn_r50_fpn_pam.py or compact.py"
    )
