import numpy as np
import pytest
import torch
from mmdet.models.task_modules import AnchorGenerator
from mmengine.structures import InstanceData
from torch.distributions import Normal, kl_divergence

from mmfire.models import RankingAssigner

ANCHORS = torch.cat(
    AnchorGenerator([4, 8, 16], [0.5, 1, 2], [4]).grid_priors(
        [(32, 32), (16, 16), (8, 8)], device="cpu"
    )
)


def gaussian(boxes):
    return Normal((boxes[..., :2] + boxes[..., 2:]) / 2, (boxes[..., 2:] - boxes[..., :2]) / 2)


def assign(metric, boxes, ignored=None):
    truth = InstanceData(bboxes=boxes, labels=torch.arange(len(boxes)))
    ignored = None if ignored is None else InstanceData(bboxes=ignored)
    return RankingAssigner(metric, 3, 0.5).assign(InstanceData(priors=ANCHORS), truth, ignored)


@pytest.mark.parametrize("metric", ["nwd", "kld"])
def test_a_tiny_box_and_a_large_one_each_get_their_three_nearest_anchors(metric):
    boxes = torch.tensor([[11.3, 20.1, 16.9, 27.4], [41.2, 50.7, 113.1, 108.3]])
    result = assign(metric, boxes)
    for number, box in enumerate(boxes):
        anchor, truth = gaussian(ANCHORS), gaussian(box)
        wasserstein = (anchor.loc - truth.loc) ** 2 + (anchor.scale - truth.scale) ** 2
        distance = (wasserstein if metric == "nwd" else kl_divergence(anchor, truth)).sum(1)
        chosen = result.gt_inds == number + 1
        np.testing.assert_allclose(distance[chosen].sort().values, distance.sort().values[:3])
        assert (result.labels[chosen] == number).all()


def test_without_boxes_all_is_background_but_for_ignored_regions():
    result = assign("nwd", torch.zeros(0, 4), torch.tensor([[0.0, 0, 40, 40]]))
    inside = (ANCHORS >= 0).all(1) & (ANCHORS <= 40).all(1)
    assert inside.any() and (result.gt_inds[inside] == -1).all()
    assert (result.gt_inds[ANCHORS[:, 0] > 40] == 0).all()
