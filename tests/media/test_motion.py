import cv2
import numpy as np
import pytest

from mmfire.media.motion import ViewMonitor, camera_motion, thumbnail
from tests.media.pictures import landscape

GROUND = landscape(900, 300)


def view(left, top=30):
    return GROUND[top : top + 240, left : left + 320]


@pytest.mark.parametrize("shift", [0, 3, 30, 90])
def test_a_shift_is_measured_through_haze(shift):
    hazy = cv2.convertScaleAbs(view(shift), alpha=0.3, beta=140)
    motion = camera_motion(thumbnail(view(0)), thumbnail(hazy))
    assert motion.shift == pytest.approx(shift / 320, abs=0.003)
    assert motion.shared == pytest.approx(1 - shift / 320, abs=0.005)


def test_a_turn_and_a_zoom_are_measured():
    matrix = cv2.getRotationMatrix2D((160, 120), 3, 1.06)
    turned = cv2.warpAffine(view(0), matrix, (320, 240))
    motion = camera_motion(thumbnail(view(0)), thumbnail(turned))
    corners = np.array([[0, 0, 1], [320, 240, 1]]).T
    scale = np.diag([320, 240, 1])
    moved = scale @ motion.homography @ np.linalg.inv(scale) @ corners
    np.testing.assert_allclose(moved[:2], matrix @ corners, atol=1)


def test_other_ground_and_a_blank_view_have_no_match():
    for other in (view(500), np.full_like(view(0), 90)):
        assert camera_motion(thumbnail(view(0)), thumbnail(other)) is None


def test_drifting_clouds_do_not_outvote_the_ground():
    later = np.vstack([view(8)[:150], view(0)[150:]])
    assert camera_motion(thumbnail(view(0)), thumbnail(later)).shift < 0.002


@pytest.mark.parametrize(
    ("lefts", "moving"),
    [
        ([2, 0, 4, 1, 3, 0, 4, 2], "........"),  # a swaying mast
        ([0, 4, 8, 12, 16, 20, 24, 28], "..######"),  # a slow pan
        ([0, 0, 500, 500, 500, 500, 500, 500], "..####.."),  # one turn
    ],
)
def test_a_fixed_camera_is_told_from_a_moving_one(lefts, moving):
    monitor = ViewMonitor()
    found = (monitor.is_moving(thumbnail(view(left)), time) for time, left in enumerate(lefts))
    assert "".join(".#"[is_moving] for is_moving in found) == moving
