"""The figures of the bundled model's card, on the test part of its source list.

python benchmarks/compact_card.py [CASE]...
"""

import json
import sys
import tempfile
import time
from collections import defaultdict
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from records import fill_record

from mmfire import Detector
from mmfire.boxes import intersections, sides
from mmfire.bundled import CONFIGS
from mmfire.cli import main as command
from mmfire.data.dataset import Dataset
from mmfire.data.source_list import read_source_list
from mmfire.evaluation.metrics import Evaluation
from mmfire.files import copy_file
from mmfire.media.images import read_image, resized, shrink
from mmfire.training.data import load_split

SOURCES = CONFIGS / "compact_sources.toml"
FAULTS = {
    "As they are": None,
    "Grey": lambda pixels: cv2.transform(pixels, np.tile([0.3, 0.59, 0.11], (3, 1))),
    "Blurred": lambda pixels: cv2.GaussianBlur(pixels, (0, 0), max(pixels.shape) / 400),
    "Too dark": lambda pixels: cv2.convertScaleAbs(pixels, alpha=0.3),
    "Too bright": lambda pixels: cv2.convertScaleAbs(pixels, alpha=1.7),
}
FLAME_SIDES, CANVAS = (12, 16, 24, 32, 48, 96), (3840, 2160)
FINE_TUNING_PHOTOS = 50


@cache
def groups():
    """The test images of each group of sources."""
    names = {source.path.name: source.group for source in read_source_list(SOURCES)}
    grouped = defaultdict(list)
    for sample in load_split({"paths": [SOURCES]}).test.samples:
        grouped[names[sample.source.name]].append(sample)
    return grouped


def spread(samples, count):
    return samples[:: max(1, len(samples) // count)][:count]


def outcome(detector, samples, change=None):
    """A hit must touch a true box. A false alarm of any class counts, labelled there or not."""
    pictures = (change(read_image(sample.path)) if change else sample.path for sample in samples)
    candidates = list(detector.candidates_of(pictures))
    counts = dict.fromkeys(("burning", "hits", "fire_free", "false_alarms"), 0)
    for sample, found in zip(samples, candidates, strict=True):
        boxes = found.above(detector.class_thresholds).boxes
        if len(sample.boxes):
            counts["burning"] += 1
            counts["hits"] += bool(intersections(boxes, sample.boxes).any())
        else:
            counts["fire_free"] += 1
            counts["false_alarms"] += bool(len(boxes))
    curves = Evaluation(Dataset(detector.classes, tuple(samples)), candidates).curves
    return counts | {
        "ap50": {name: round(float(curve[0].mean()), 4) for name, curve in curves.items()}
    }


def alarms():
    detector = Detector()
    return {name: outcome(detector, samples) for name, samples in groups().items()}


def poor_pictures():
    detector, samples = Detector(), [s for group in groups().values() for s in spread(group, 20)]
    return {name: outcome(detector, samples, change) for name, change in FAULTS.items()}


def smallest_flame():
    """Each photo, shrunk until its largest flame has a given length, is set into an aerial one."""
    photos = spread([s for s in groups()["ground"] if s.source.name == "wildland"], 20)
    background = resized(
        read_image(next(s.path for s in groups()["aerial"] if not s.boxes.size)), CANVAS
    )
    detector, rng, found = Detector(), np.random.default_rng(0), defaultdict(list)
    for photo in photos:
        flame = photo.boxes[sides(photo.boxes).max(axis=1).argmax()]
        for side in FLAME_SIDES:
            if (scale := side / sides(flame[None]).max()) <= 1:
                pixels = shrink(read_image(photo.path), round(photo.long_side * scale))
                x, y = rng.integers(np.subtract(CANVAS, pixels.shape[1::-1]))
                canvas = background.copy()
                canvas[y : y + pixels.shape[0], x : x + pixels.shape[1]] = pixels
                place = flame * scale + [x, y, x, y]
                boxes = detector.candidates(canvas).above(detector.class_thresholds).boxes
                found[side].append(intersections(boxes, place[None]).any())
    return {
        str(side): {"flames": len(hits), "found": int(sum(hits))} for side, hits in found.items()
    }


def fine_tuning():
    """On 50 of the wildland photos, with the default settings and no fire-free photos."""
    wildland = [sample for sample in groups()["ground"] if sample.source.name == "wildland"]
    elsewhere = [
        sample
        for samples in groups().values()
        for sample in spread([s for s in samples if s.source.name != "wildland"], 50)
    ]
    with tempfile.TemporaryDirectory() as name:
        data, run = Path(name, "photos"), Path(name, "run")
        for sample in wildland[:FINE_TUNING_PHOTOS]:
            for file in (sample.path, sample.source / "labels" / f"{sample.path.stem}.txt"):
                copy_file(file, data / file.relative_to(sample.source))
        assert not command(
            ["train", "compact_finetune", "--data", str(data), "--work-dir", str(run)]
        )
        return {
            "seconds": json.loads((run / "run.json").read_text())["training"]["seconds"],
            **{
                when: {
                    "photos": outcome(detector, wildland[:FINE_TUNING_PHOTOS]),
                    "elsewhere": outcome(detector, elsewhere),
                }
                for when, detector in (
                    ("before", Detector()),
                    ("after", Detector(run / "model.pth")),
                )
            },
        }


def speed():
    """Milliseconds for each large JPEG, at best of two rounds. Needs an idle machine."""

    def milliseconds(work, files):
        rounds = []
        for _ in range(2):
            started = time.perf_counter()
            work(files)
            rounds.append(time.perf_counter() - started)
        return round(1000 * min(rounds) / len(files), 1)

    detector = Detector()
    ways = {
        "decoding": lambda files: [read_image(file).shape for file in files],
        "single": lambda files: [detector.candidates(file) for file in files],
        "folder": lambda files: list(detector.scan(files)),
    }
    clear = [s for s in groups()["aerial"] if 3800 <= s.long_side <= 4100 and not s.boxes.size]
    return {
        name: {way: milliseconds(work, [s.path for s in samples]) for way, work in ways.items()}
        for name, samples in (("burning", groups()["FLAME"]), ("fire_free", spread(clear, 15)))
    }


CASES = {c.__name__: c for c in (alarms, poor_pictures, smallest_flame, fine_tuning, speed)}

if __name__ == "__main__":
    fill_record("compact_card", lambda name: CASES[name](), sys.argv[1:], CASES)
