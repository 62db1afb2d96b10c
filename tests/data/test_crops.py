import cv2
import numpy as np
import pytest

from mmfire.boxes import areas, ious
from mmfire.data import frame_pool
from mmfire.data.crops import CropSettings, CropSource
from mmfire.data.dataset import Dataset
from mmfire.data.geometry import choose_crop_size, choose_frame_size
from tests.helpers import sample, save_image


def squares(folder, count, size=(640, 400), lure=False):
    """Black frames with one white rectangle each, which is its box."""
    rng = np.random.default_rng(0)
    samples = []
    for number in range(count):
        (x, y), (w, h) = rng.integers(0, np.array(size) // 2), rng.integers(20, 60, 2)
        pixels = np.zeros((size[1], size[0], 3), np.uint8)
        pixels[y : y + h, x : x + w] = 255
        if lure:
            pixels[-40:-28, -40:-28] = (255, 90, 0)
        path = save_image(folder / f"{number}.png", pixels)
        samples.append(sample([x, y, x + w, y + h], path=path, size=size))
    return Dataset(("fire",), tuple(samples))


@pytest.mark.parametrize(
    ("frame_size", "mosaic"), [(640, True), (320, True), (640, False), (100, False)]
)
def test_boxes_cover_exactly_the_fire_in_the_crop(tmp_path, frame_size, mosaic):
    source = CropSource(
        squares(tmp_path, 6), frame_size, 160, CropSettings(mosaic=mosaic, light=0), 0
    )
    boxes = 0
    for crop in (source[index] for index in range(40)):
        white = (crop.pixels[..., 0] > 135).astype(np.uint8)
        painted = np.zeros_like(white)
        for x1, y1, x2, y2 in crop.boxes.round().astype(int):
            painted[y1:y2, x1:x2] = 1
        # Rounding may differ by one line of pixels.
        assert not cv2.erode(painted ^ white, np.ones((2, 2), np.uint8), borderValue=0).any()
        assert (areas(crop.boxes) > 0).all() and 0 <= crop.boxes.min(initial=0) <= crop.boxes.max(
            initial=0
        ) <= 160
        boxes += np.sum(~crop.ignored)
    assert boxes > (60 if mosaic else 18)


def test_a_crop_depends_only_on_its_number_and_the_seed(tmp_path):
    dataset = squares(tmp_path, 70, (160, 140))
    walked, jumped, other = (
        CropSource(dataset, 160, 96, CropSettings(), seed) for seed in (1, 1, 2)
    )
    last = [walked[index] for index in range(60)][-1]
    np.testing.assert_array_equal(last.pixels, jumped[59].pixels)
    np.testing.assert_allclose(ious(last.boxes, jumped[59].boxes).diagonal(), 1)
    assert (last.pixels != other[59].pixels).any()


def test_a_large_set_is_decoded_seldom_and_held_in_bounded_memory(tmp_path, monkeypatch):
    dataset = squares(tmp_path, 200, (160, 140))
    decoded, read = [], frame_pool.read_image
    monkeypatch.setattr(
        frame_pool, "read_image", lambda *args: decoded.append(args[0]) or read(*args)
    )
    source = CropSource(dataset, 160, 96, CropSettings(), 0)
    for index in range(800):
        source[index]
        assert len(source.pool._decoded) <= frame_pool.POOL_FRAMES
    assert len(set(decoded)) == 200 and len(decoded) <= 200 + frame_pool.POOL_FRAMES


@pytest.mark.parametrize("kind", ["lure_share", "spot_share"])
def test_flame_coloured_background_is_sought_out(tmp_path, kind):
    def shown(share):
        shares = {"fire_share": 0, "lure_share": 0, "spot_share": 0, kind: share}
        settings = CropSettings(mosaic=False, light=0, **shares)
        source = CropSource(dataset, 640, 96, settings, 0)
        return sum((source[index].pixels == (255, 90, 0)).all(axis=2).any() for index in range(30))

    dataset = squares(tmp_path, 2, lure=True)
    assert shown(1) >= 27 and shown(0) <= 6


def test_the_scale_follows_the_boxes():
    def geometry(side, size):
        dataset = Dataset(("fire",), (sample([0, 0, side, side], size=size),))
        frame_size = choose_frame_size(dataset)
        return frame_size, choose_crop_size(dataset, frame_size)

    tiny, usual, huge = (geometry(side, (3840, 2160)) for side in (12, 70, 2000))
    assert tiny[0] == 3840 > usual[0] > huge[0]
    assert huge[1] >= 2000 * huge[0] / 3840 > usual[1]
    assert geometry(5, (400, 300))[0] == 400
