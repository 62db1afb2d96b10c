"""The tower model and its rivals, on tower sites that they have not seen.

    python benchmarks/tower_model.py TOWERS VIDEO SEQUENCES.csv WORK_DIR [CASE ...]

TOWERS and VIDEO are clip folders; the scenes of TOWERS are its sites. SEQUENCES.csv has the columns
`sequence` and `onset_confidence`. The models are trained in WORK_DIR, which takes about an hour.
Some cases need a file there: `release_0_2_0.pth` is the smoke.pth of version 0.2.0, and
`yolo.json` comes from peers/yolo_towers.py.
"""

import argparse
import csv
import json
import time
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from records import ROOT, fill_record, read_record

from mmfire import Detector
from mmfire.cli import main
from mmfire.data.clips import load_clips
from mmfire.evaluation.clips import clip_report
from mmfire.evaluation.plots import legend_plot
from mmfire.hardware import processor_name
from mmfire.inference.backend import Instances
from mmfire.inference.predictor import Prediction
from mmfire.inference.result import Detections
from mmfire.media.frames import Frame
from mmfire.media.images import resized
from mmfire.model_file import ModelCard
from mmfire.monitor.alarms import FireAlarms
from mmfire.monitor.replay import replay
from mmfire.monitor.settings import Rules, Timing

# The compact model, which is the tower model's appearance model, trained on no site of fold A.
FOLDS = {
    "A": ("mt_woodson", "otay_mtn", "helibase69"),
    "B": ("lyons_peak", "mt_laguna"),
    "C": ("red_mtn", "high_point", "santa_ynez", "big_black_mtn"),
}
THRESHOLDS = np.arange(0.06, 0.99, 0.02).round(2)
NOTHING = Instances(np.zeros((0, 4)), np.zeros(0), np.zeros(0, int))
TITLES = {
    "tower": "Tower model",
    "change_only": "Its change network alone",
    "compact": "Compact model, three pictures",
    "yolo": "YOLO26n, three pictures",
    "paper": "Paper's method",
    "release_0_2_0": "Model of 0.2.0",
}


class Recorder:
    """A predictor that keeps what another one says, so that other thresholds can be tried."""

    def __init__(self, predictor):
        self.predictor, self.found = predictor, {}

    def __getattr__(self, name):
        return getattr(self.predictor, name)

    def prepare(self, frame):
        return frame

    def predict(self, frames, state, thresholds):
        (frame,) = frames
        # The SVM makes its boxes from the threshold, so it has no curve.
        (prediction,) = self.predictor.predict([self.predictor.prepare(frame)], state, thresholds)
        self.found[frame.source, frame.number] = prediction.instances, frame.size, frame.seconds
        return [prediction]


class Lookup:
    """In the place of a network: `find` gives the boxes of a frame."""

    batch_size, min_interval = 1, 0

    def __init__(self, card, find):
        self.card, self.find = card, find

    def __call__(self, frame, thresholds):
        return self.find(frame)

    def new_state(self):
        return None

    def prepare(self, frame):
        return frame

    def predict(self, frames, state, thresholds):
        return [Prediction(self.find(frame)) for frame in frames]


@cache
def compact_boxes():
    """The compact model as a Lookup that runs once for each picture, also between runs."""
    search, file = Detector().predictor, args.work_dir / "compact.jsonl"
    known = dict(map(json.loads, file.read_text().splitlines())) if file.exists() else {}

    def find(frame):
        if frame.source not in known:
            found = search(frame, search.card.class_thresholds)
            known[frame.source] = [values.tolist() for values in found]
            with file.open("a") as stream:
                print(json.dumps([frame.source, known[frame.source]]), file=stream)
        return as_instances(*known[frame.source])

    return Lookup(search.card, find)


def as_instances(boxes, scores, labels):
    return Instances(np.reshape(boxes, (-1, 4)), np.array(scores), np.array(labels, int))


def trained(config, fold, name):
    """The model of `config`, trained on the sites outside `fold`."""
    data, folder = args.work_dir / f"without_{fold}", args.work_dir / name
    if not (folder / "model.pth").exists():
        header, *rows = (args.towers / "manifest.csv").read_text().splitlines()
        rows = [row for row in rows if row.split(",")[1] not in FOLDS[fold]]
        for clip in (row.split(",")[0] for row in rows):
            (data / clip).parent.mkdir(parents=True, exist_ok=True)
            if not (data / clip).exists():
                (data / clip).symlink_to((args.towers / clip).resolve())
        (data / "manifest.csv").write_text("\n".join([header, *rows, ""]))
        words = ["train", ROOT / "configs/smoke" / config, "--data", data, "--work-dir", folder]
        words += ["--negatives", args.video / "nonsmoke"] * (config == "tower.py")
        assert main([*map(str, words), "--resume", "--cfg-options", "data.split.fold=None"]) == 0
    return folder / "model.pth"


def tower(fold, appearance):
    detector = Detector(trained("tower.py", fold, fold))
    settings = read_config()["model"]["test_cfg"]
    detector.predictor.settings = replace(detector.predictor.settings, **settings)
    detector.predictor.appearance = appearance
    return detector


def read_config():
    from mmengine.config import Config

    return Config.fromfile(ROOT / "configs/smoke/tower.py")


def with_predictor(predictor):
    detector = Detector()
    detector.predictor, detector.card = predictor, predictor.card
    detector.classes = tuple(predictor.card.classes)
    detector.class_thresholds = predictor.card.class_thresholds
    detector.class_possible_thresholds = predictor.card.class_possible_thresholds
    return detector


def yolo():
    record = json.loads((args.work_dir / "yolo.json").read_text())
    card = ModelCard({}, ["smoke"], 640, 0.25, judges=["colour", "grey"])

    def find(frame):
        return as_instances(*record["/".join(Path(frame.source).parts[-2:])])

    return with_predictor(Lookup(card, find))


def score(detector, fold):
    """Each clip's outcome in `replay`, and its outcome at each of THRESHOLDS."""
    clips = [clip for clip in load_clips([args.towers]) if clip.scene in FOLDS[fold]]
    detector.predictor = recorder = Recorder(detector.predictor)
    outcomes = replay(detector, clips, Rules())["clips"]
    for clip, outcome in zip(clips, outcomes, strict=True):
        outcome["alarms"] = [[alarm["frame"], alarm["label"]] for alarm in outcome["alarms"]]
        outcome |= {"site": clip.scene, "sure": clip.name.split("/")[1] in sure_onsets()}
        if detector.card.predictor != "gmfoa_svm":
            frames = [recorder.found[str(file), n] for n, file in enumerate(clip.files)]
            outcome["by_threshold"] = [at_threshold(detector, clip, frames, t) for t in THRESHOLDS]
    return outcomes


def at_threshold(detector, clip, frames, threshold):
    """The seconds to the alarm and the number of false alarms, by the rules of a watch."""
    alarms = FireAlarms("", Timing(Rules(), detector.card.confirm_frames, clip.gap))
    delays, false = [], 0
    for number, (instances, size, seconds) in enumerate(frames):
        found = Detections(*instances, detector.classes)
        is_smoke = np.array(detector.classes) == "smoke"
        found = found.above(np.where(is_smoke, threshold, detector.class_thresholds))
        for event in alarms.update(found, size, seconds, clip.gap):
            if event.kind == "alarm":
                false += not clip.has_smoke(number)
                if clip.is_found_by(np.array([event.box]), number):
                    delays.append(seconds - frames[clip.onset][2])
    return min(delays, default=None), false


@cache
def sure_onsets():
    rows = csv.DictReader(args.sequences.read_text().splitlines())
    return {row["sequence"] for row in rows if row["onset_confidence"] == "sure"}


def change_only():
    blind = Lookup(Detector().card, lambda frame: NOTHING)
    return [outcome for fold in FOLDS for outcome in score(tower(fold, blind), fold)]


def video():
    """The clips are under a minute long, so only the appearance model judges them."""
    clips = [clip for clip in load_clips([args.video]) if not clip.is_slow]
    return clip_report(Detector("smoke"), clips)


def speed():
    """Milliseconds for a picture a minute, and for a check of 1080p video."""
    detector, result = Detector("smoke"), {"processor": processor_name()}
    clip = next(clip for clip in load_clips([args.towers]) if "woodson_s" in clip.name)
    pictures = [
        frame.pixels(frame.size) for frame, _ in zip(clip.frames(), range(14), strict=False)
    ]
    for size, gap in (((640, 480), 60), ((3072, 2048), 60), ((1920, 1080), 4)):
        stream, times = detector.stream(), []
        for number, pixels in enumerate(resized(picture, size) for picture in pictures):
            started = time.perf_counter()
            stream.judge(Frame.of(pixels, "", number, gap * number))
            times.append(time.perf_counter() - started)
        result["{}x{}".format(*size)] = round(1000 * float(np.mean(times[2:])))
    return result


def plot():
    """A missed fire counts as 20 minutes, as does any later alarm."""
    record, path = read_record("tower_model"), ROOT / "docs" / "tower_model.png"
    with legend_plot("Ten fires at three unseen sites", path) as axes:
        for name in filter(record.__contains__, TITLES):
            clips = [clip for clip in record[name] if clip["site"] in FOLDS["A"]]
            hours = sum(clip["clear_seconds"] for clip in clips) / 3600

            def point(outcomes, clips=clips, hours=hours):
                each = zip(clips, outcomes, strict=True)
                delays = [1200 if d is None else min(d, 1200) for c, (d, _) in each if c["smoke"]]
                return 10 * sum(false for _, false in outcomes) / hours, np.mean(delays) / 60

            default = point([(c["seconds_to_alarm"], c["false_alarms"]) for c in clips])
            by_threshold = zip(*(clip.get("by_threshold", []) for clip in clips), strict=True)
            points = [*map(point, by_threshold)] or [default]
            (line,) = axes.plot(*zip(*points, strict=True), label=TITLES[name])
            axes.scatter(*default, color=line.get_color(), zorder=3)
        axes.set(xlabel="False alarms in 10 hours", xlim=(-0.5, 25), ylim=(0, 21))
        axes.set_ylabel("Mean minutes to the alarm (20 for a missed fire)")


CASES = {
    "change_only": change_only,
    "tower": lambda: score(tower("A", compact_boxes()), "A"),
    "compact": lambda: score(with_predictor(compact_boxes()), "A"),
    "yolo": lambda: score(yolo(), "A"),
    "paper": lambda: score(Detector(trained("gmfoa_svm.py", "A", "paper")), "A"),
    "release_0_2_0": lambda: score(Detector(args.work_dir / "release_0_2_0.pth"), "A"),
    "video": video,
    "speed": speed,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("towers", "video", "sequences", "work_dir"):
        parser.add_argument(name, type=Path)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    args = parser.parse_args()
    fill_record("tower_model", lambda name: CASES[name](), args.cases, CASES)
    plot()
