"""What a user waits for: the seconds and peak memory of whole processes. Needs an idle machine.

    python benchmarks/interfaces.py DATA [CASE]...

DATA holds the folders wildland, flame, tower_smoke, no_fire, dji and video. Without a CASE, those
that the record lacks are measured. All of them take about four minutes on two cores.
"""

import os
import shlex
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from processes import measured
from records import fill_record

from mmfire.media.files import list_sources

SMALL, LARGE, TOWER = 20, 10, 15  # pictures
TOWER_CLIP, TOWER_ONSET = "video/smoke/hpwren_otay_mtn_n", 43
SMALL_VIDEO = "data/video/drone/distant_plume.mp4"
LARGE_VIDEO = "data/video/nonsmoke/leaves_in_rain.mp4"

TRAIN = f"train: compact_finetune, 2 steps on {SMALL} small photos"
AFTER_TRAINING = "detect: one small photo, with the model.pth of that run"
UNCONVERTED = "detect: the same, for the first time on another computer"
CONVERTED = "detect: the same, for the second time there"
EXPORT = "export: that model.pth as ONNX"
MMFIRE = {
    "mmfire --help": "--help",
    "detect: one small photo with fire": "detect one.jpg",
    "detect: one drone photo of 9 MP without fire": "detect data/dji/jpeg_nadir/DJI_0018.JPG",
    f"detect: {SMALL} small photos with fire": "detect small/images",
    "detect: 17 aerial photos of 2 MP without fire": "detect data/no_fire/aerial",
    f"detect: {LARGE} 4K frames with flames": "detect large/images",
    "detect: the same with --save and --report": (
        "detect large/images --save out --report out/report.html"
    ),
    "detect: 12 s of drone video with smoke, 640x360": f"detect {SMALL_VIDEO}",
    "detect: 8 s of video without fire, 1080p": f"detect {LARGE_VIDEO}",
    f"detect --model smoke: {TOWER} tower pictures": (
        "detect clips/smoke/tower --model smoke --fps 0.0167"
    ),
    "replay --model smoke: the same pictures": "replay clips --model smoke",
    "watch: the 8 s of 1080p, from the file": f"watch {LARGE_VIDEO} --log out",
    f"evaluate: {SMALL} small photos": "evaluate small",
    "data check: 586 tower pictures, for the first time": "data check data/tower_smoke",
    "data check: 70 4K frames, for the first time": "data check data/flame",
    "data convert: 586 tower pictures": "data convert data/tower_smoke out/labels.json",
    "table: comparison, from the published records": "table comparison --work-dir out",
    TRAIN: "train compact_finetune --data small --work-dir run --device cpu "
    "--cfg-options train_cfg.max_iters=2",
    **dict.fromkeys(
        [AFTER_TRAINING, UNCONVERTED, CONVERTED], "detect one.jpg --model run/model.pth"
    ),
    EXPORT: "export run/model.pth -o out/model.onnx",
}
PYTHON = {
    "Python: import, and Detector()": "",
    f"Python: a call for each of the {SMALL} small photos": (
        "[*map(detector, Path('small/images').iterdir())]"
    ),
    f"Python: scan the {LARGE} 4K frames": "[*detector.scan('large/images')]",
}
START = "from pathlib import Path; from mmfire import Detector; detector = Detector(); "
CASES = {title: ["-m", "mmfire", *shlex.split(line)] for title, line in MMFIRE.items()}
CASES |= {title: ["-c", START + line] for title, line in PYTHON.items()}
NEEDS = {AFTER_TRAINING: TRAIN, UNCONVERTED: TRAIN, CONVERTED: UNCONVERTED, EXPORT: TRAIN}
# The other cases start with an empty cache.
USES_CACHE_OF = {AFTER_TRAINING: TRAIN, CONVERTED: UNCONVERTED}


def copy_sample(source, target, count):
    """Copy `count` evenly spaced images of a YOLO data set, with their labels."""
    images = list_sources(source / "images")
    for kind in ("images", "labels"):
        (target / kind).mkdir(parents=True)
    shutil.copy(source / "classes.txt", target)
    for image in images[:: len(images) // count][:count]:
        shutil.copy(image, target / "images")
        shutil.copy(source / "labels" / f"{image.stem}.txt", target / "labels")


def make_inputs(data):
    """Fill the current folder."""
    Path("data").symlink_to(data)
    copy_sample(data / "wildland", Path("small"), SMALL)
    copy_sample(data / "flame", Path("large"), LARGE)
    shutil.copy(list_sources(Path("small/images"))[0], "one.jpg")
    (clip := Path("clips/smoke/tower")).mkdir(parents=True)
    clear = TOWER // 2
    for picture in list_sources(data / TOWER_CLIP)[TOWER_ONSET - clear :][:TOWER]:
        shutil.copy(picture, clip)
    Path("clips/manifest.csv").write_text(
        f"file,smoke_from_frame,fps\nsmoke/tower,{clear},0.0167\n"
    )


def measure(title, done):
    """Run a case, after any case that it needs. `done` has the results so far."""
    if title not in done:
        if title in NEEDS:
            measure(NEEDS[title], done)
        shutil.rmtree("out", ignore_errors=True)
        cache = Path.cwd() / f"cache_{list(CASES).index(USES_CACHE_OF.get(title, title))}"
        env = os.environ | {"XDG_CACHE_HOME": str(cache)}
        done[title] = measured([sys.executable, *CASES[title]], env)[0]
    return done[title]


def main(data, *titles):
    data = Path(data).resolve()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        make_inputs(data)
        fill_record("interfaces", partial(measure, done={}), titles, CASES)


if __name__ == "__main__":
    main(*sys.argv[1:])
