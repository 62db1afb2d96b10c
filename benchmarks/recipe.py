"""The trials behind the shared recipe. They are scored on validation images only.

    python benchmarks/recipe.py DATA [TRIAL]...

Each trial is a short run of MS-FRCNN that differs from BASE in one way. The validation part is
doubled, to steady the figures; the test part is the usual one and is never looked at.
"""

import json
import sys
from pathlib import Path

import ranking_assigner  # noqa: F401  (registers itself)

from mmfire import Detector
from mmfire.evaluation.scoring import evaluate
from mmfire.files import write_json
from mmfire.training.config import load_config
from mmfire.training.train import fit_to_data, optimise
from mmfire.training.work_dir import WorkDir

HERE = Path(__file__).parent
RECORD = HERE / "results" / "recipe.json"
CROPS, LR = "train_dataloader.dataset.", "optim_wrapper.optimizer.lr"
BOX_HEAD = "model.roi_head.bbox_head."

BASE = {"data.split.val": 0.3, "train_cfg.max_iters": 400}
TRIALS = {"base": {}}


def run_trial(data, name):
    cfg = load_config(HERE.parent / "configs" / "msfrcnn_r50_fpn_pam.py", BASE | TRIALS[name])
    folder = WorkDir(Path("work_dirs/benchmarks/recipe", name))
    cfg.update(work_dir=str(folder.path), resume=True, launcher="none")
    cfg.data.paths = [data]
    split = fit_to_data(cfg, folder.path)
    model = optimise(cfg, folder)
    model.save(folder.model)
    folder.checkpoint.unlink()
    metrics = evaluate(Detector(model), split.val).metrics(0.5)
    scores = {key: round(metrics[key], 4) for key in ("ap50", "ap", "images", "boxes")}
    return {**scores, "train_seconds": model.card.training["seconds"]}


def main(data, *names):
    results = json.loads(RECORD.read_text()) if RECORD.exists() else {}
    for name in names or [name for name in TRIALS if name not in results]:
        results[name] = run_trial(data, name)
        print(name, results[name], flush=True)
        write_json(RECORD, results)


if __name__ == "__main__":
    main(*sys.argv[1:])
