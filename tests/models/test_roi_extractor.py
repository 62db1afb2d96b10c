import numpy as np
import pytest
import torch
from mmdet.models import SingleRoIExtractor

from mmfire.models import GatherRoIExtractor
from tests.helpers import random_boxes


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("strides", "count"), [([4, 8, 16], 40), ([16], 9), ([4, 8], 0)])
def test_values_and_gradients_are_roi_aligns(seed, strides, count):
    torch.manual_seed(seed)
    layer = dict(type="RoIAlign", output_size=(3, 5), sampling_ratio=1 + seed % 3)
    options = dict(roi_layer=layer, out_channels=6, featmap_strides=strides, finest_scale=28)
    features = [torch.randn(2, 6, 192 // s, 256 // s, requires_grad=True) for s in strides]
    boxes = random_boxes(np.random.default_rng(seed), count, 400, 200) - 40  # some stick out
    rois = torch.cat([torch.randint(2, (count, 1)), torch.from_numpy(boxes)], 1).float()
    upstream = torch.randn(count, 6, 3, 5)
    results = []
    for extractor in (GatherRoIExtractor, SingleRoIExtractor):
        pooled = extractor(**options)(features, rois)
        results.append(
            [pooled, *(torch.autograd.grad(pooled, features, upstream) if count else ())]
        )
    torch.testing.assert_close(*results, atol=2e-4, rtol=1e-4)
