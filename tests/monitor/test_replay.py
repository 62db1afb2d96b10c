import pytest

from mmfire.data.clips import load_clips
from mmfire.monitor import watch
from mmfire.monitor.replay import describe_replay, replay
from mmfire.monitor.settings import Rules, WatchSettings, checked
from tests.helpers import run, run_json, save_image, save_text, save_video
from tests.monitor.rig import RedIsFire, view


def test_each_figure_on_clips_whose_alarms_are_known(tmp_path):
    red_from = {"smoke/found": 20, "smoke/missed": 99, "smoke/elsewhere": 0, "nonsmoke/red": 0}
    for name, first in red_from.items():
        save_video(tmp_path / f"{name}.mp4", [view(n, fire=n >= first) for n in range(61)])
    save_video(tmp_path / "nonsmoke/covered.mp4", [view(0) * 0 + 120] * 61)
    rows = "smoke/found.mp4,10,\nsmoke/elsewhere.mp4,0,40 40 60 60"
    save_text(tmp_path / "manifest.csv", f"file,smoke_from_frame,smoke_box\n{rows}")
    result = replay(RedIsFire(), load_clips([tmp_path]), Rules(confirm_after=2.95))
    assert (result["events"], result["missed"], result["false_alarms"]) == (3, 2, 1)
    assert result["median_seconds_to_alarm"] == pytest.approx(4)
    assert result["false_alarms_per_hour"] == pytest.approx(3600 / (6 + 0.9))
    assert "Missed 2 of 3" in describe_replay(result) and "61 frames" in describe_replay(result)


@pytest.mark.parametrize(("moving", "step"), [(False, 5), (True, 1)])
def test_a_video_is_checked_as_often_as_a_live_camera(moving, step, tmp_path):
    save_video(tmp_path / "smoke/a.mp4", [view(n, fire=n >= 20) for n in range(61)])
    save_text(tmp_path / "manifest.csv", "file,smoke_from_frame\nsmoke/a.mp4,18")
    model = RedIsFire(min_interval=0.5)
    result = replay(model, load_clips([tmp_path]), Rules(confirm_after=1.95, moving=moving))
    assert [frame.number for frame in model.seen] == list(range(0, 61, step))
    assert result["median_seconds_to_alarm"] == pytest.approx(2.2)
    assert result["clear_hours"] * 3600 == pytest.approx(1.7 if moving else 1.5)
    assert result["frames_not_checked"] == 0


def test_a_video_with_too_few_checks_for_an_alarm_is_not_called_free_of_fire(tmp_path):
    video = save_video(tmp_path / "a.mp4", [view(n, fire=True) for n in range(8)])
    cameras = [{"name": "mast", "source": str(video), "confirm_after": 0}]
    settings = checked(WatchSettings, {"camera": cameras}, tmp_path)
    assert watch.Watch(settings, [RedIsFire()]).run()
    assert not watch.Watch(settings, [RedIsFire(min_interval=0.5)]).run()


@pytest.mark.parametrize(("confirm_frames", "delay"), [(3, 120), (1, 0)])
def test_pictures_a_minute_apart_raise_an_alarm_without_a_manifest(confirm_frames, delay, tmp_path):
    for minute in range(5):
        save_image(tmp_path / f"smoke/mast/20240701_120{minute}.png", view(minute, fire=True))
    result = replay(RedIsFire(confirm_frames), load_clips([tmp_path]), Rules())
    assert result["median_seconds_to_alarm"] == delay


@pytest.mark.parametrize(
    ("config", "most_missed", "most_false"), [("gmfoa_svm", 0, 2), ("gmfoa_svm_plus", 2, 0)]
)
def test_the_command_with_a_smoke_model(clips, smoke_runs, capsys, config, most_missed, most_false):
    """The paper's method finds every plume, and the improved one gives up some to stay quiet."""
    model = smoke_runs[config] / "model.pth"
    result = run_json(capsys, "replay", clips, "--model", model, "--confirm-after", 1)
    assert result["events"] == 6 and result["missed"] <= most_missed
    assert result["false_alarms"] <= most_false
    assert result["synthetic_data"] and result["clips_seen_in_training"]


@pytest.fixture
def cameras(tmp_path, monkeypatch):
    """Two cameras with the same red spot in their recordings. `north` ignores it."""
    monkeypatch.setattr(
        watch, "load_detectors", lambda given, **_: [RedIsFire()] * len(given.cameras)
    )
    text = ""
    for name, zones in (("north", [[0, 0, 0.6, 0.6]]), ("south", [])):
        for minute in range(3):
            file = tmp_path / "clips" / "nonsmoke" / name / f"20240701_120{minute}.png"
            save_image(file, view(minute, fire=True))
        text += f"[[camera]]\nname='{name}'\nsource='clips/nonsmoke/{name}'\nignore={zones}\n"
    return save_text(tmp_path / "cameras.toml", text + "azimuth=90\nfov=90")


def test_each_clip_is_played_with_the_settings_of_its_camera(cameras, capsys):
    command = "replay", cameras, cameras.with_name("clips")
    clips = run_json(capsys, *command)["clips"]
    assert {clip["camera"]: clip["false_alarms"] for clip in clips} == {"north": 0, "south": 1}
    assert run_json(capsys, *command, "--camera", "south")["false_alarms"] == 2
    assert run(*command, "--threshold", 0.1) == run(*command, "--camera", "east") == 2
    errors = capsys.readouterr().err
    assert "set threshold in" in errors and "no camera named 'east'" in errors


def test_settings_alone_list_the_alarms_in_their_own_sources(cameras, capsys):
    assert run("replay", cameras) == 0
    assert capsys.readouterr().out.splitlines() == [
        "north, north: alarms: 0; frames not checked: 0 of 3",
        "south, south: alarms: 1; frames not checked: 0 of 3",
        "  at 120.0 s: fire seen, with a score of 1.00, at a bearing of 63 degrees",
    ]
    assert not cameras.with_name("alarms").exists()
