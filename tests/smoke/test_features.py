import cv2
import numpy as np
import pytest

from mmfire.media.frames import Frame
from mmfire.smoke.cues import Cues
from mmfire.smoke.features import Histograms, HistogramTable, cell_corners, hog, vlbp
from mmfire.smoke.motion import region_blocks
from mmfire.smoke.samples import fainter_frames, slower_frames
from mmfire.smoke.settings import GROUPS
from tests.smoke import references


def greys(seed, levels=256, shape=(32, 64)):
    return list(np.random.default_rng(seed).integers(0, levels, (3, *shape), np.uint8))


@pytest.mark.parametrize(("block", "levels"), [(16, 256), (16, 3), (16, 1), (32, 4)])
def test_vlbp_and_hog_are_the_literal_ones(block, levels):
    frames = greys(levels, levels)
    corners = cell_corners(np.ones((32 // block, 64 // block), bool), block)[[0, -1]]
    patterns, gradients = references.dense(vlbp(frames, corners)), hog(frames[1], corners)
    for row, cells in enumerate(corners):
        assert (
            patterns[row] == np.hstack([references.vlbp(frames, *cell) for cell in cells])
        ).all()
        sums = np.hstack([references.hog(frames[1], *cell) for cell in cells])
        assert gradients[row] == pytest.approx(sums / (np.linalg.norm(sums) or 1), abs=2e-3)


def test_sparse_histograms_behave_as_dense_ones():
    corners = cell_corners(np.ones((2, 4), bool), 16)
    sets = [vlbp(greys(seed, levels), corners) for seed, levels in enumerate((1, 3, 256))]
    joined, order = Histograms.join(sets), np.random.default_rng(0).permutation(24)[:15]
    every = np.vstack([references.dense(item) for item in sets])
    assert (references.dense(joined[order]) == every[order]).all()
    assert HistogramTable(joined[order]).dots(joined) == pytest.approx(every @ every[order].T)
    assert joined.squared_lengths() == pytest.approx((every**2).sum(axis=1))


def test_a_region_is_cut_into_the_blocks_of_its_rectangle():
    mask = np.zeros((64, 96), np.uint8)
    cv2.line(mask, (20, 4), (60, 28), 255, 3)
    mask[50:52, 80:82] = 255  # a speck
    expected = np.zeros((4, 6), bool)
    expected[:2, 1:4] = True
    assert (region_blocks(mask, 16) == expected).all()


@pytest.mark.parametrize(
    ("step", "up", "aside"), [((-1, 0), 1, 0), ((1, 0), -1, 0), ((0, 1), 0, 1)]
)
def test_drift_points_where_a_texture_goes(step, up, aside):
    texture = cv2.resize(greys(0, shape=(12, 12))[0], (128, 128), interpolation=cv2.INTER_CUBIC)
    cues = Cues(16, ["drift"], 8)
    for sampled in range(20):
        values = cues(np.dstack([np.roll(texture, np.multiply(step, sampled), (0, 1))] * 3))
    log_speed, *direction = np.median(values.reshape(-1, 6), axis=0)[:3]
    assert direction == pytest.approx([up, aside], abs=0.2)
    assert np.exp(log_speed) == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("group", GROUPS)
def test_cues_are_numbers_on_any_frames(group):
    cues, rng = Cues(16, [group], 8), np.random.default_rng(0)
    for low, high in [(0, 1)] * 4 + [(255, 256), (0, 256), (0, 1), (255, 256)]:
        values = cues(rng.integers(low, high, (64, 80, 3), np.uint8))
        assert values is None or np.isfinite(values).all()
    assert values.shape == (4, 5, GROUPS[group]) and values.dtype == np.float32


def test_distant_smoke_is_fainter_and_slower():
    frames = [Frame.of(np.full((4, 4, 3), 60 * n, np.uint8), "", n, n / 10) for n in range(3)]
    assert [item.pixels((4, 4)).max() for item in fainter_frames(frames)] == [0, 21, 42]
    slow = list(slower_frames(frames))
    assert [item.pixels((4, 4)).max() for item in slow] == [20, 40, 60, 80, 100, 120]
    np.testing.assert_allclose(np.diff([item.time for item in slow]), 0.1)
