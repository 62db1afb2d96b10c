import numpy as np
import pytest

from mmfire.data.clips import Clip, load_clips
from mmfire.data.splits import SceneSplit
from mmfire.errors import DataError
from tests.helpers import noise, real_data, run, run_json, save_image, save_text, save_video

MANIFEST = (
    "file,scene,smoke_from_frame,smoke_box\nsmoke/a.mp4,hill,12,1 2 30 40\nnonsmoke/b/,Hill,,\n"
)


@pytest.fixture
def folder(tmp_path):
    for name in (
        "smoke/a.mp4",
        "smoke/c.AVI",
        "nonsmoke/b/10.jpg",
        "nonsmoke/b/9.jpg",
        "drone/d.mp4",
    ):
        save_text(tmp_path / name, "")
    return tmp_path


@pytest.mark.parametrize(
    "text",
    [
        MANIFEST,
        "\ufeff" + MANIFEST.replace("\n", "\r\n").replace("/", "\\"),
        MANIFEST.replace(",", ";").replace("12", "12.0") + ";;;\n",
        "My clips\n\n"
        + MANIFEST.replace(",", "\t").replace("smoke_from_frame", "Smoke from frame"),
        MANIFEST.replace("1 2 30 40", '"1, 2, 30, 40"').replace("smoke/a", "a")
        + "drone/d.mp4,,,\n",
    ],
)
def test_a_manifest_as_people_save_it(folder, text):
    save_text(folder / "manifest.csv", text)
    b, a, c = load_clips([folder])
    assert (a.scene, a.onset, a.box.tolist()) == ("hill", 12, [1, 2, 30, 40])
    assert (b.scene, b.onset, [file.name for file in b.files]) == (
        "hill",
        None,
        ["9.jpg", "10.jpg"],
    )
    assert (c.scene, c.onset, c.box) == ("c", 0, None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MANIFEST.replace("a.mp4", "z.mp4"), r"csv:2: smoke/z\.mp4 is not a clip"),
        (MANIFEST.replace("12", "1.200"), "csv:2: smoke_from_frame is '1.200'"),
        (MANIFEST.replace("1 2 30 40", "30 2 1 40"), "x1 y1 x2 y2"),
        (MANIFEST.replace("1 2 30 40", "1,2,30,40"), "more cells"),
        (MANIFEST + "smoke/a.mp4,,,\n", "listed twice"),
        ("file,label\nsmoke/a.mp4,nonsmoke", "that of its folder"),
        ("name,scene\n", "no column `file`"),
    ],
)
def test_a_mistake_in_a_manifest_is_named(folder, text, message):
    save_text(folder / "manifest.csv", text)
    with pytest.raises(DataError, match=message):
        load_clips([folder])


@pytest.mark.parametrize("seed", range(20))
def test_folds_test_every_clip_once_and_never_cut_a_scene(seed):
    rng = np.random.default_rng(seed)
    smoky = [Clip(f"s{n}", [], str(n % 7), onset=0, fps=25) for n in range(rng.integers(7, 15))]
    clips = smoky + [Clip(f"n{n}", [], str(4 + n % 9), fps=25) for n in range(rng.integers(9, 20))]
    folds = [SceneSplit(seed, 4, fold).apply(clips) for fold in range(4)]
    assert sorted(clip.name for _, test in folds for clip in test) == sorted(c.name for c in clips)
    for train, test in folds:
        assert not {clip.scene for clip in train} & {clip.scene for clip in test}
        assert any(clip.onset == 0 for clip in test)


def test_clips_of_one_folder_or_name_are_one_scene(tmp_path):
    for name in ("smoke/mast/1.mp4", "smoke/mast/2.mp4", "smoke/x.mp4", "nonsmoke/X.avi"):
        save_text(tmp_path / name, "")
    clips = load_clips([tmp_path], negatives=[tmp_path / "nonsmoke"])
    assert [clip.scene for clip in clips] == ["x", "mast", "mast", "x"]


@pytest.mark.parametrize(
    ("played_at", "fps", "gap"), [(25, "", 0.04), (1 / 60, "", 60), (25, 1, 1), (25, 24, 0.04)]
)
def test_a_video_keeps_its_times_unless_it_is_a_time_lapse(tmp_path, played_at, fps, gap):
    save_video(tmp_path / "smoke/a.mp4", [noise()] * 3, played_at)
    save_text(tmp_path / "manifest.csv", f"file,fps\nsmoke/a.mp4,{fps}")
    (clip,) = load_clips([tmp_path])
    assert [frame.time for frame in clip.frames()] == pytest.approx([0, gap, 2 * gap])
    assert clip.is_slow == (gap == 60)


def test_data_check_says_what_each_clip_is_taken_for(tmp_path, capsys):
    for minute in range(3):
        save_image(tmp_path / f"smoke/mast/2024-07-01_12-0{minute}-00.jpg")
    report = run_json(capsys, "data", "check", tmp_path)
    assert report["clips"] == [
        dict(name="smoke/mast", scene="mast", frames=3, seconds_apart=60, smoke_from_frame=0)
    ]
    assert "no footage without smoke" in report["too_little_to_train"]
    save_text(tmp_path / "nonsmoke/a.mp4", "text")
    assert run("data", "check", tmp_path) == 2
    assert "a.mp4: cannot be read" in capsys.readouterr().out


def test_data_check_says_how_to_sort_loose_videos(tmp_path, capsys):
    assert run("data", "check", save_text(tmp_path / "a.mp4", "").parent) == 2
    assert "sort its clips" in capsys.readouterr().err


def test_the_real_clips():
    clips = load_clips([real_data("video")])
    assert (len(clips), sum(clip.is_slow for clip in clips)) == (28, 7)
    assert all(min(clip.boxes) >= clip.onset for clip in clips if clip.is_slow)
