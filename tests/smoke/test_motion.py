import cv2
import numpy as np
import pytest

from mmfire.data.synthetic import draw_scene
from mmfire.smoke.motion import Motion, ViBe, vibe_step
from mmfire.smoke.observer import ExposureStabiliser, ShakeStabiliser
from mmfire.smoke.settings import METHODS
from tests.smoke import references

FOREST = draw_scene((160, 128), 0, np.random.default_rng(0))[0]


@pytest.mark.parametrize("shape", [(9, 37), (12, 5), (4, 16)])
def test_vibe_is_the_literal_one(shape):
    rng = np.random.default_rng(0)
    fast = rng.integers(0, 256, (shape[0], 20, shape[1]), np.uint8)
    slow = fast.copy()
    for _ in range(4):
        grey = rng.integers(0, 256, shape, np.uint8)
        draws = rng.integers(16 * 20 * 8, size=(2, -(-grey.size // 16)), dtype=np.uint32)
        mask = vibe_step(fast, grey, draws)
        assert 0 < mask.mean() < 255 and (mask == references.vibe_step(slow, grey, draws)).all()
        assert (fast == slow).all()


def test_vibe_renews_one_background_pixel_in_sixteen():
    vibe = ViBe(np.random.default_rng(0))
    vibe(np.full((100, 160), 100, np.uint8))
    vibe(np.full((100, 160), 101, np.uint8))
    assert (vibe.samples == 101).sum() == pytest.approx(2 * 16000 / 16, rel=0.02)  # and a neighbour


def test_every_method_finds_what_moves_and_pairs_combine():
    frames = np.full((40, 64, 400, 3), 60, np.uint8)
    for number in range(30, 40):
        frames[number, 20:40, 30 * (number - 30) :][:, :20] = 200
    masks = {}
    for method in METHODS:
        motion = Motion(method)
        for number in range(1, 39):
            greys = [frame[..., 0].copy() for frame in frames[number - 1 : number + 2]]
            masks[method] = motion(greys, frames[number])
        assert masks[method][22:38, 242:258].all() and not masks[method][45:].any()
    assert (masks["V|G"] == masks["V"] | masks["G"]).all()
    assert (masks["F&G"] == masks["F"] & masks["G"]).all()


def spread(frames):
    return np.abs(np.diff(np.array(frames, float)[:, 12:-12, 12:-12], axis=0)).mean()


def test_exposure_jumps_are_taken_out_but_not_a_change_in_one_part():
    frames = [cv2.convertScaleAbs(FOREST, alpha=gain) for gain in (1, 0.7, 0.7, 0.95, 0.8)]
    assert spread(list(map(ExposureStabiliser(), frames))) < spread(frames) / 10
    veiled = FOREST.copy()
    veiled[:64] //= 2
    assert (list(map(ExposureStabiliser(), [FOREST, veiled]))[1] == veiled).all()


def test_shake_is_taken_out():
    soft, shifts = (
        cv2.GaussianBlur(FOREST, (0, 0), 1),
        np.random.default_rng(0).normal(0, 1.5, (20, 2)),
    )
    frames = [cv2.warpAffine(soft, np.c_[np.eye(2), shift], (160, 128)) for shift in shifts]
    assert spread(list(map(ShakeStabiliser(), frames))) < spread(frames) / 4
