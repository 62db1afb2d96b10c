"""The search with a scene detector, round stand-in networks, so that the truth is known."""

import cv2
import numpy as np
import pytest

from mmfire.boxes import ious
from mmfire.inference.backend import Instances, postprocess
from mmfire.inference.search import Search
from mmfire.media.frames import Frame
from mmfire.model_file import ModelCard, Scales
from tests.inference.test_search import RedPatches

FIRE, SMOKE = 0, 1
SETTINGS = {"patches": 640, "least_score": 0.3, "most_close_ups": 4, "lone_odds": 1 / 3}
CARD = ModelCard({"test_cfg": {"scene": SETTINGS}}, ["fire", "smoke"], 960, scales=Scales(detail=1))
FLAME, LAMP, PLUME = (255, 0, 0), (255, 255, 0), (0, 0, 255)


class SceneOfPatches:
    """Tells flames from lamps and sees plumes, but nothing that is smaller than a patch."""

    def __init__(self):
        self.shapes = []

    def find(self, pictures):
        self.shapes += [picture.shape for picture in pictures]
        return [self.boxes(picture > 127) for picture in pictures]

    def boxes(self, bright):
        rows = []
        for label, mask in enumerate([bright[..., 0] & ~bright[..., 1], bright[..., 2]]):
            stats = cv2.connectedComponentsWithStats(mask.astype(np.uint8))[2][1:]
            rows += [(x, y, x + w, y + h, label) for x, y, w, h, _ in stats if min(w, h) >= 14]
        rows = np.reshape(rows, (-1, 5))
        return Instances(rows[:, :4].astype(float), np.full(len(rows), 0.9), rows[:, 4].astype(int))


def search(patches, size=(2000, 1200)):
    pixels, backend = np.zeros((*size[::-1], 3), np.uint8), RedPatches()
    for (x1, y1, x2, y2), colour in patches:
        pixels[y1:y2, x1:x2] = colour
    backend.scene = SceneOfPatches()
    return Search(backend, CARD)(Frame.of(pixels)), backend.scene.shapes


@pytest.mark.parametrize("corner", [(0, 0), (700, 333), (1988, 1188)])
def test_a_small_flame_passes_its_close_up_and_a_lamp_does_not(corner):
    flame = [*corner, corner[0] + 12, corner[1] + 12]
    found, _ = search([(flame, FLAME), ([300, 900, 312, 912], LAMP)])
    np.testing.assert_allclose(found.boxes[0], flame, atol=1.5)
    assert found.scores[0] == pytest.approx(0.75)  # a third of the odds of 0.9
    assert len(found.scores) == 2 and found.scores[1] < 0.1


def test_a_flame_inside_a_plume_is_reported_too_and_keeps_its_score():
    plume, flame = [500, 200, 1300, 900], [800, 800, 812, 812]
    found, _ = search([(plume, PLUME), (flame, FLAME)])
    order = found.labels.argsort()
    assert found.labels[order].tolist() == [FIRE, SMOKE]
    assert (ious(found.boxes[order], np.array([flame, plume], float)).diagonal() > 0.7).all()
    np.testing.assert_allclose(found.scores, 0.9)


def test_a_flame_that_both_detectors_see_gets_one_box():
    found, _ = search([([400, 300, 560, 420], FLAME)])
    np.testing.assert_allclose(found.boxes, [[400, 300, 560, 420]], atol=4)


def test_a_clear_flame_needs_no_close_up_but_a_spot_fire_and_a_lamp_beside_it_do():
    flame, plume = [400, 300, 560, 420], [1003, 501, 1103, 571]
    found, shapes = search([(flame, FLAME), (plume, PLUME)])
    assert len(shapes) == 1 and sorted(found.labels) == [FIRE, SMOKE]

    spot, lamp = [1700, 900, 1712, 912], [300, 900, 312, 912]
    found, shapes = search([(flame, FLAME), (spot, FLAME), (lamp, LAMP)])
    assert len(shapes) == 1 + 2
    np.testing.assert_allclose(found.boxes[found.scores > 0.5], [flame, spot], atol=4)


@pytest.mark.parametrize(("colour", "reported"), [(FLAME, 9), (LAMP, 0)])
def test_boxes_beyond_the_last_close_up_share_the_verdict_of_the_others(colour, reported):
    found, shapes = search([([x, 500, x + 12, 512], colour) for x in range(100, 1900, 200)])
    assert np.sum(found.scores > 0.5) == reported and len(shapes) == 1 + 4


@pytest.mark.parametrize("size", [(1, 1), (9, 700), (160, 120), (5000, 40), (3840, 2160)])
def test_a_frame_of_any_shape_costs_the_scene_detector_about_the_same(size):
    _, ((height, width, _),) = search([], size)
    assert height % 14 == width % 14 == 0 and 200 < height * width / 14**2 < 750


def test_overlapping_candidates_vote_on_their_box():
    boxes = np.array([[10, 10, 50, 50], [20, 10, 60, 50], [70, 70, 90, 90]], float)[:, None]
    settings = {"score_thr": 0.1, "nms": {"type": "nms", "iou_threshold": 0.4}, "max_per_img": 9}
    scores, picture = np.array([[0.8], [0.4], [0.3]]), np.zeros((100, 100, 3))
    found = postprocess(boxes, scores, picture, settings | {"vote_iou": 0.4})
    np.testing.assert_allclose(found.boxes, [[12, 10, 52, 50], [70, 70, 90, 90]])
    np.testing.assert_allclose(found.scores, [0.8, 0.3])


def test_a_small_plume_gets_a_tighter_box_from_its_close_up():
    plume = [1003, 501, 1103, 571]
    found, shapes = search([(plume, PLUME)])
    assert shapes[1:] == [(224, 224, 3)] and found.labels.tolist() == [SMOKE]
    np.testing.assert_allclose(found.boxes, [plume], atol=1.2)  # the whole view's step is 4.4
