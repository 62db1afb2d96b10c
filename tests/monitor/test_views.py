"""Cameras that cycle through presets. All pictures are synthetic."""

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mmfire.errors import MmfireError
from mmfire.inference.stream import Stream
from mmfire.media.frames import Frame
from mmfire.monitor import views as views_module
from mmfire.monitor.pipeline import CameraPipeline
from mmfire.monitor.settings import Rules, checked, read_settings
from mmfire.monitor.views import CameraViews, bearing, signature
from tests.helpers import save_image, save_text
from tests.monitor.rig import RedIsFire, view

SIDE = 192
FIRE_ZONE = [0, 0, 0.3, 0.3]


class Tower:
    """A camera that shows a script. Each letter is a preset, and a capital has a flame."""

    def __init__(self, folder, every=60.0, still_open=(), model=None, **rules):
        self.events, self.time, self.step = [], 0, every or 1
        rules = checked(Rules, {"every": every, **rules}, folder)
        model, file = model or RedIsFire(confirm_frames=1), folder / "views.npz"
        self.pipeline = CameraPipeline("mast", rules, model, self.emit, still_open, file)

    def emit(self, event, _):
        self.events.append(event)

    def show(self, script):
        """The new events, as their kind and view."""
        earlier = len(self.events)
        for letter in script:
            self.time += self.step
            rgb = view(int(self.time), SIDE, letter.isupper(), ord(letter.lower()))
            self.pipeline.process(Frame.of(rgb, time=self.time))
        return [(event.kind, event.view) for event in self.events[earlier:]]


def preset(folder, letter, **settings):
    save_image(folder / f"{letter}.png", view(0, SIDE, scene=ord(letter)))
    return {"name": letter, "picture": f"{letter}.png", **settings}


def test_presets_are_recognised_in_any_light_and_with_an_error_of_position():
    rng, views, names = np.random.default_rng(0), CameraViews(Rules()), []
    for number in range(40):
        rgb = view(number, SIDE, scene=number % 4)
        if number >= 8:
            rgb = np.roll(rgb, rng.integers(-3, 4, 2), (0, 1))
            rgb = cv2.convertScaleAbs(rgb, alpha=rng.uniform(0.2, 1.3), beta=rng.uniform(0, 40))
            rgb = rgb[..., :1].repeat(3, 2) if rng.random() < 0.5 else rgb
        names.append(views.recognise(signature(Frame.of(rgb))).view.name)
    assert names[4:] == [None, "view 2", "view 3", "view 4"] * 9


def test_a_camera_that_turns_slowly_leaves_its_view():
    views, wide = CameraViews(Rules()), view(0, SIDE)
    shown = [views.recognise(signature(Frame.of(np.roll(wide, x, 1)))).view for x in range(30)]
    assert shown[5] is shown[0] and shown[-1] is not shown[0]


def test_each_view_has_its_own_history(tmp_path):
    histories = []

    class Remembering(RedIsFire):
        def stream(self):
            histories.append(times := [])
            return Stream(lambda frame: (times.append(frame.time), self.judge(frame))[1], "")

    assert not Tower(tmp_path, model=Remembering()).show("abc" * 5)
    assert [{time % 180 for time in times} for times in histories] == [{60}, {120}, {0}] * 2
    assert [len(times) for times in histories[3:]] == [4] * 3


def test_each_view_has_its_own_alarm_from_the_first_round(tmp_path):
    tower = Tower(tmp_path)
    assert tower.show("aBC" * 4) == [("alarm", None), ("alarm", "view 2")]
    assert tower.show("abC" * 5) == [("alarm_ended", None)]


def test_a_video_tour_is_quiet_once_it_is_learnt_and_a_stuck_one_is_reported(tmp_path):
    tower, tour = Tower(tmp_path, every=0), "a" * 6 + "b" * 6 + "c" * 6
    assert not tower.show(tour * 4)
    assert tower.show("b" * 60) == [("blind", None), ("blind", "view 3")]
    assert tower.show(tour) == [("blind_ended", None), ("blind_ended", "view 3")]


def test_views_and_their_alarms_survive_a_restart(tmp_path):
    before = Tower(tmp_path)
    assert before.show("abc" * 2 + "abC") == [("alarm", "view 3")]
    after = Tower(tmp_path, still_open=before.events)
    assert not after.show("Cba" * 6)
    assert after.show("cbA" * 5) == [("alarm", None), ("alarm_ended", "view 3")]


def test_a_damaged_file_of_views_is_learnt_again_and_its_alarms_are_ended(tmp_path):
    before = Tower(tmp_path)
    before.show("abc" * 2 + "abC")
    (tmp_path / "views.npz").write_bytes((tmp_path / "views.npz").read_bytes()[:999])
    after = Tower(tmp_path, still_open=before.events)
    assert after.show("aC") == [("alarm_ended", "view 3"), ("alarm", None)]


def test_the_number_of_views_is_bounded_and_the_first_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(views_module, "MAX_VIEWS", 3)
    tower = Tower(tmp_path)
    tower.show("aabbccddeeffgg")
    assert [view.name for view in tower.pipeline.views.known] == [None, "view 6", "view 7"]
    assert len(tower.pipeline._states) == 3


def test_a_view_that_never_returns_is_forgotten_after_a_day(tmp_path):
    tower = Tower(tmp_path, every=3600.0)
    assert tower.show("AA" + "b" * 23) == [("alarm", None), ("blind", None)]
    assert tower.show("b") == [("alarm_ended", None), ("blind_ended", None)]
    assert "may still be burning" in tower.events[2].message


def test_named_presets_have_their_own_zones_and_bearings(tmp_path):
    presets = [preset(tmp_path, "a", ignore=[FIRE_ZONE]), preset(tmp_path, "b", azimuth=10, fov=90)]
    tower = Tower(tmp_path, preset=presets)
    assert tower.show("ABCABC") == [("alarm", "b"), ("alarm", "view 3")]
    named, unnamed = tower.events
    assert named.bearing == pytest.approx(330.2) and unnamed.bearing is None
    assert str(named).startswith("mast, b: ") and "at a bearing of 330 degrees" in named.message


def test_the_azimuth_of_a_camera_is_not_used_for_another_view(tmp_path):
    def bearings(azimuth, script):
        tower = Tower(tmp_path, azimuth=azimuth, fov=90)
        tower.show(script)
        return [event.bearing for event in tower.events if event.kind == "alarm"]

    assert bearings(100, "AAB") == [60.2, None]
    assert bearings(100, "BA") == [None, 60.2]  # after a restart
    assert bearings(200, "BA") == [160.2, None]  # the user has entered the new direction


def test_bearings_agree_with_a_projection_through_a_pinhole():
    rng = np.random.default_rng(0)
    for azimuth, fov, share in rng.uniform((0, 5, -0.5), (360, 170, 0.5), (50, 3)):
        true = np.radians(azimuth + share * fov)
        east_north_up = [np.sin(true), np.cos(true), rng.uniform(-0.2, 0.2)]
        right, ahead, _ = Rotation.from_euler("z", azimuth, degrees=True).apply(east_north_up)
        x = 0.5 + right / ahead * 0.5 / np.tan(np.radians(fov / 2))
        assert bearing(x, azimuth, fov) == pytest.approx(np.degrees(true) % 360)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("position = [120, 45]", "latitude and longitude, in that order"),
        ("azimuth = 10", "azimuth needs fov"),
        ("azimuth = 10\nfov = 60\nmoving = true", "moving camera"),
        ("fov = 180", "fov"),
        ("preset = [{name='x', picture='no.png'}]", "preset 1, picture: this file does not"),
        ("preset = [{name='view 2', picture='a.png'}]", "choose another"),
        ("preset = [{name='x', picture='flat.png'}]", "too little detail"),
        ("preset = [{name='x', picture='a.png'}, {name='y', picture='a.png'}]", "the same view"),
    ],
)
def test_mistakes_in_the_settings_are_named(text, message, tmp_path):
    preset(tmp_path, "a")
    save_image(tmp_path / "flat.png", np.full((64, 64, 3), 99, np.uint8))
    file = save_text(tmp_path / "cameras.toml", f"[[camera]]\nname='a'\nsource='.'\n{text}")
    with pytest.raises(MmfireError, match=message):
        CameraViews(read_settings(file).cameras[0])


def test_settings_with_a_byte_order_mark_are_read(tmp_path):
    text = "[[camera]]\r\nname='mât'\r\nsource='.'\r\nposition=[-33, 150.5]"
    (tmp_path / "cameras.toml").write_bytes(text.encode("utf-8-sig"))
    (camera,) = read_settings(tmp_path / "cameras.toml").cameras
    assert (camera.name, camera.position, camera.is_file) == ("mât", [-33, 150.5], False)
