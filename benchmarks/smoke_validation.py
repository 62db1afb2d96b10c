"""The improved SVM on the validation clips, which are the ones to choose its design on.

    python benchmarks/smoke_validation.py CLIPS VALIDATION_CLIPS

Each seed trains on all the videos of CLIPS. results/smoke_validation_clips.csv lists the others.
"""

import csv
import sys
from functools import partial

from records import RESULTS, fill_record

from mmfire import Detector
from mmfire.bundled import CONFIGS
from mmfire.data.clips import load_clips
from mmfire.data.splits import SceneSplit
from mmfire.evaluation.clips import averages, score_clip
from mmfire.training.config import load_config
from mmfire.training.data import clips_of
from mmfire.training.smoke import SmokeFitter

SEEDS = range(4)
RECIPE_0_2_0 = {"train_cfg.bagging": True}
CHANGES = {
    "gmfoa_svm_plus": {},
    "0.2.0 recipe": RECIPE_0_2_0,
    "0.2.0 recipe, no bagging, no still rim": RECIPE_0_2_0
    | {"train_cfg.bagging": False, "model.still_rim": False},
}


def rates_by_seed(data, validation, name):
    options = {"data.paths": [data], "data.pace": "video", **CHANGES[name]}
    cfg = load_config(CONFIGS / "smoke" / "gmfoa_svm_plus.py", options)
    with (RESULTS / "smoke_validation_clips.csv").open() as file:
        listed = {row["file"] for row in csv.DictReader(file)}
    clips = [clip for clip in load_clips([validation]) if clip.name in listed]
    fitter, rates = SmokeFitter(cfg, clips_of(cfg.data)), []
    for seed in SEEDS:
        cfg.randomness.seed = seed
        detector = Detector(fitter.fit(fitter.clips, SceneSplit(fold=None)))
        rates.append(averages([score_clip(detector, clip, picture_checks=False) for clip in clips]))
    return rates


if __name__ == "__main__":
    fill_record("smoke_validation", partial(rates_by_seed, *sys.argv[1:3]), (), CHANGES)
