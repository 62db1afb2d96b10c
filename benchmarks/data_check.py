"""`mmfire data check`, beside Ultralytics' scan of the same folder. Needs an idle machine.

    python benchmarks/data_check.py DATA PEERS_PY [CASE]...

DATA holds the folders flame and wildland, and PEERS_PY is a Python that has Ultralytics. The images
are hard-linked again and again, so they are read from memory, and each has many exact copies for
the check to report. Each copy is decoded like any other image.
"""

import os
import shutil
import sys
import tempfile
import time
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
from processes import measured
from records import fill_record

from mmfire.data.dataset import Dataset, Sample
from mmfire.data.duplicates import SIDE, fingerprints
from mmfire.data.splits import SplitSettings, split_dataset
from mmfire.media.files import list_sources
from mmfire.media.images import read_image, resized

CASES = {
    "2,000 4K frames": ("flame", 2000),
    "20,000 4K frames": ("flame", 20000),
    "20,000 small photos": ("wildland", 20000),
}
SCAN = """
import sys, time
from ultralytics.data.dataset import YOLODataset
started = time.perf_counter()
YOLODataset(sys.argv[1] + "/images", data={"names": {0: "fire"}, "channels": 3}, augment=False)
print(time.perf_counter() - started)
"""


def timed(command, folder):
    settings = {
        "XDG_CACHE_HOME": f"{folder}/cache",
        "YOLO_CONFIG_DIR": f"{folder}",
        "YOLO_OFFLINE": "1",
    }
    result, words = measured(command, os.environ | settings)
    return result | (
        {"seconds_after_imports": round(float(words[-1]), 2)} if SCAN in command else {}
    )


def search_seconds(data, count):
    """The near-duplicate search and the split alone, on random crops of the frames."""
    rng, crops = np.random.default_rng(0), []
    frames = [read_image(path, 960)[..., 1] for path in list_sources(Path(data, "images"))]
    for _, frame in zip(range(count), cycle(frames)):
        side = rng.integers(min(frame.shape) // 4, min(frame.shape))
        y, x = rng.integers(np.subtract(frame.shape, side))
        crops.append(resized(frame[y : y + side, x : x + side], (SIDE, SIDE)))
    vectors = enumerate(fingerprints(np.array(crops)))
    dataset = Dataset((), tuple(Sample(Path(str(n)), 1, 1, fingerprint=v) for n, v in vectors))
    started = time.perf_counter()
    split_dataset(dataset, SplitSettings())
    return round(time.perf_counter() - started, 2)


def measure(folders, peers, case):
    name, count = CASES[case]
    data = Path(folders, name)
    with tempfile.TemporaryDirectory() as folder:
        root, originals = Path(folder, "set"), shutil.copytree(data, Path(folder, "originals"))
        for kind in ("images", "labels"):
            (root / kind).mkdir(parents=True)
        for number, image in zip(range(count), cycle(list_sources(originals / "images"))):
            (root / "images" / f"{number}{image.suffix}").hardlink_to(image)
            (root / "labels" / f"{number}.txt").hardlink_to(
                originals / "labels" / f"{image.stem}.txt"
            )
        ours, theirs = (
            [sys.executable, "-m", "mmfire", "data", "check", root],
            [peers, "-c", SCAN, root],
        )
        commands = {
            "Ultralytics, first": theirs,
            "Ultralytics, again": theirs,
            "mmfire --quick": [*ours, "--quick"],
            "mmfire, first": ours,
            "mmfire, again": ours,
        }
        timed([peers, "-c", "import ultralytics.data.dataset"], folder)  # so that it starts warm

        results = {name: timed(command, folder) for name, command in commands.items()}
    return results | {"search_seconds": search_seconds(data, count)}


if __name__ == "__main__":
    fill_record("data_check", partial(measure, *sys.argv[1:3]), sys.argv[3:], CASES)
