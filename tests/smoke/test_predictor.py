import numpy as np
import pytest

from mmfire.smoke.predictor import ScoreSmoother
from mmfire.smoke.settings import SmokeSettings


@pytest.mark.parametrize("place", [(0, 0), (1, 1), (1, 4), (4, 4), (7, 7)])
def test_a_block_weighs_the_same_anywhere_in_the_view(place):
    blocks = np.zeros((9, 9), bool)
    blocks[place] = True
    smoothed = ScoreSmoother(
        SmokeSettings(spread=3, still_rim=True), lambda features: np.array([2.0])
    )
    assert smoothed.add(blocks, {}).max() == pytest.approx((2 - 8) / 9)
