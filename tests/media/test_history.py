import cv2
import numpy as np
import pytest

from mmfire.data.synthetic import draw_scene
from mmfire.media.history import CHANNELS, History, TonedPicture, change_channels, lagged

VIEW, OTHER_VIEW = (draw_scene((240, 180), 0, np.random.default_rng(seed))[0] for seed in (0, 1))


def with_minute(minute):
    pixels = VIEW.copy()
    pixels[0, 0] = minute
    return pixels


def test_each_lag_gets_the_picture_of_that_many_minutes_ago():
    history = History()
    for minute in range(40):
        _, earlier = history.add(with_minute(minute), 60 * minute + minute % 3)
    assert [39 - picture.pixels[0, 0, 0] for picture in earlier] == [1, 2, 3, 6, 12]
    assert len(history.pictures) <= 13


def test_a_short_history_and_a_slow_camera_use_the_nearest_picture():
    assert lagged([0, 60], 120) == [1, 0, 0, 0, 0]
    assert lagged([0, 300, 600], 900) == [2, 2, 2, 2, 1]
    assert lagged([0], 10) == lagged([0], 7200) == []


def test_video_frames_are_kept_about_a_minute_apart():
    history = History()
    kept = [second for second in range(0, 200, 5) if history.add(VIEW, second)]
    assert kept == [0, 45, 90, 135, 180]


@pytest.mark.parametrize(
    ("pixels", "time"), [(OTHER_VIEW, 120), (VIEW[:100], 120), (VIEW, 0), (VIEW, 9000)]
)
def test_another_view_or_a_jump_in_time_has_no_earlier_pictures(pixels, time):
    history = History()
    history.add(VIEW, 0)
    assert history.add(VIEW, 60)[1]
    assert history.add(pixels, time)[1] == []


def test_another_view_is_noticed_within_the_minute():
    history = History()
    history.add(VIEW, 0)
    assert history.add(VIEW, 1) is None
    assert history.add(OTHER_VIEW, 2)[1] == [] and history.times == [2]


def test_shake_and_exposure_are_taken_out_and_a_new_patch_is_not():
    history = History()
    history.add(VIEW, 0)
    later = cv2.convertScaleAbs(np.roll(VIEW, (2, -3), axis=(0, 1)), alpha=0.8, beta=10)
    later[62:72, 97:107] = 255
    channels = change_channels(*history.add(later, 60))
    assert channels.shape == (CHANNELS, 180, 240)
    raw = change_channels(TonedPicture.of(later), [TonedPicture.of(VIEW)] * 5)
    assert np.abs(channels[3, 90:170, 10:230]).mean() < np.abs(raw[3, 90:170, 10:230]).mean() / 4
    assert channels[3, 62:68, 102:108].mean() > 2


def test_an_unchanged_picture_has_no_differences():
    picture = TonedPicture.of(VIEW)
    assert not change_channels(picture, [picture] * 5)[3:].any()
