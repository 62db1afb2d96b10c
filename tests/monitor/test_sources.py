"""Whole watches of HTTP cameras on loopback, folders and files, with synthetic pictures."""

import subprocess
import sys

import cv2
import numpy as np
import pytest

from mmfire import Detector
from mmfire.boxes import intersections
from mmfire.monitor.settings import WatchSettings, checked, default_name
from mmfire.monitor.watch import Watch
from tests.helpers import ROOT, run, save_image, save_text, save_video
from tests.monitor.rig import (
    FLAME,
    RedIsFire,
    logged,
    smoke_views,
    view,
    wait_until,
    watching,
)
from tests.monitor.servers import HOST, HttpCamera, Receiver

SMOKE_MODEL = ROOT / "tests" / "stored" / "smoke" / "model.pth"


def alarms(hook):
    return [event for event in hook.received if event["kind"] == "alarm"]


def test_snapshots_streams_and_downloads_each_raise_an_alarm(tmp_path):
    clip = save_video(tmp_path / "a.mp4", [view(n, fire=5 < n < 15) for n in range(20)])
    paths = {"/now.jpg": 0.2, "/%41%20b.jpg": 0.2, "/snap.cgi?n=1": 0, "/video": 0, "/a.mp4": 0}
    with HttpCamera(lambda number: view(number, fire=True), password="a/b%d") as camera:
        camera.pages["/a.mp4"] = 200, {}, clip.read_bytes()
        cameras = [
            {"name": path, "source": camera.url(path, "a%2Fb%25d"), "every": every}
            | {"confirm_after": 0}
            for path, every in paths.items()
        ]
        with watching(tmp_path, cameras, [RedIsFire() for _ in paths]):
            wait_until(lambda: len(logged(tmp_path, "alarm")) >= len(paths))
    assert sorted(alarm.camera for alarm in logged(tmp_path, "alarm")) == sorted(paths)


def test_one_url_on_the_command_line(tmp_path):
    (box, smoky, _), model = smoke_views(), SMOKE_MODEL
    with HttpCamera(lambda number: smoky[number % 50]) as camera, Receiver() as hook:
        flags = ["--webhook", hook.url, "--model", model, "--confirm-after", "1"]
        flags += ["--blind-after", "59"]  # it may have to be compiled first
        command = [sys.executable, "-m", "mmfire", "watch", camera.url("/video"), *flags]
        command += ["--log", tmp_path / "alarms"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as watch:
            try:
                wait_until(lambda: alarms(hook) or watch.poll() is not None)
            finally:
                watch.terminate()
            said = watch.communicate()[1]
    assert watch.returncode == 0 and "ALARM" in said
    assert alarms(hook)[0]["camera"] == f"{HOST}:{camera.server_port}"
    assert intersections(np.array([alarms(hook)[0]["box"]]), box[None]).any()
    assert camera.password not in said + str(hook.received) + str(logged(tmp_path))


@pytest.mark.parametrize(
    ("password", "page", "cause"),
    [
        ("hunter2", None, "refuses the user name or password"),
        (None, (404, {}), "HTTP status 404"),
        (None, (200, {"Content-Type": "text/html"}, b"<html>Log in</html>"), "a web page"),
        (None, (200, {"Content-Type": "image/jpeg"}, b"\xff\xd8\xff"), "the picture: "),
    ],
)
def test_a_camera_that_gives_no_picture_is_blind_with_the_cause(password, page, cause, tmp_path):
    with HttpCamera(view) as camera:
        camera.pages["/now.jpg"] = page
        mast = {"name": "a", "source": camera.url("/now.jpg", password), "blind_after": 0.3}
        with watching(tmp_path, [mast], [model := RedIsFire()]):
            wait_until(lambda: any(cause in event.message for event in logged(tmp_path, "blind")))
    assert not model.seen and (password or camera.password) not in str(logged(tmp_path))


def test_pictures_that_arrive_in_a_folder_or_replace_a_file_raise_an_alarm(tmp_path):
    save_image(tmp_path / "now.png", view(0))
    save_image(tmp_path / "ftp" / "first.png", view(0))
    cameras = [{"name": name, "source": name, "confirm_after": 0} for name in ("ftp", "now.png")]
    with watching(tmp_path, cameras, models := [RedIsFire(), RedIsFire(confirm_frames=1)]):
        wait_until(lambda: all(model.seen for model in models))
        for number in range(1, 5):
            save_image(tmp_path / "ftp" / "today" / f"{number}.png", view(number, fire=True))
        save_image(tmp_path / "now.png", view(1, fire=True))
        wait_until(lambda: len(logged(tmp_path, "alarm")) == 2 and len(models[0].seen) == 5)
    assert {alarm.camera for alarm in logged(tmp_path, "alarm")} == {"ftp", "now.png"}


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("rtsp://crew:p@ss@mast:554/live", "mast:554"),
        ("http://mast/now?password=p@ss", "camera"),
        ("rtsp://crew:12/34@mast/live", "camera"),
    ],
)
def test_a_default_name_holds_no_password(source, name):
    assert default_name(source) == name


def test_detect_does_not_repeat_a_url(capsys):
    assert run("detect", f"rtsp://crew:hunter2@{HOST}/live") == 2
    assert "hunter2" not in capsys.readouterr().err


def play(folder, cameras, detector):
    settings = checked(WatchSettings, {"camera": cameras}, folder)
    return Watch(settings, [detector] * len(cameras)).run()


def test_lasting_smoke_raises_an_alarm_but_a_puff_flicker_or_shaking_does_not(smoke_runs, tmp_path):
    _, smoky, clear = smoke_views(size := (192, 144))
    shifts = [np.c_[np.eye(2), xy] for xy in np.random.default_rng(0).normal(0, 1.5, (50, 2))]
    clips = {
        "smoke": smoky,
        "puff": clear[:25] + smoky[25:27] + clear[27:],
        "exposure": [
            cv2.convertScaleAbs(rgb, alpha=(1, 0.7, 1.1)[number // 8 % 3])
            for number, rgb in enumerate(clear)
        ],
        "shaking": [
            cv2.warpAffine(rgb, shift, size, borderMode=cv2.BORDER_REFLECT)
            for rgb, shift in zip(clear, shifts, strict=True)
        ],
    }
    for name, pictures in clips.items():
        save_video(tmp_path / f"{name}.mp4", pictures * 2)
    cameras = [{"name": name, "source": f"{name}.mp4"} for name in clips]
    assert play(tmp_path, cameras, Detector(smoke_runs["gmfoa_svm_plus"] / "model.pth"))
    assert {alarm.camera for alarm in logged(tmp_path, "alarm")} == {"smoke"}


@pytest.mark.parametrize("moving", [False, True])
def test_a_fire_that_crosses_a_file_lasts_only_for_a_moving_camera(moving, tmp_path):
    save_video(tmp_path / "a.mp4", [np.roll(FLAME, 12 * n, axis=1) for n in range(14)], fps=4)
    assert play(tmp_path, [{"name": "drone", "source": "a.mp4", "moving": moving}], RedIsFire())
    events = [(event.kind, event.seconds) for event in logged(tmp_path)]
    assert events == [("alarm", 3), ("alarm_ended", None)] * moving


def test_a_file_that_cannot_raise_an_alarm_is_not_called_clear(tmp_path, capsys):
    for file, why in (
        (save_video(tmp_path / "flame.mp4", [FLAME] * 2), "too short"),
        (save_video(tmp_path / "cap.mp4", [FLAME // 100] * 9, fps=2), "blank"),
        (save_text(tmp_path / "text.mp4", "no video"), "cannot be read"),
    ):
        assert run("watch", file, "--log", tmp_path / "alarms") == 1
        assert why in capsys.readouterr().err
