"""Train stock MMDetection's Faster R-CNN R50-FPN for a fixed time. Runs in the stock environment.

    python stock_recipe.py FOLDER MINUTES

FOLDER holds train.json, test.json and resnet50.pth, and receives stock.json. Everything is the
default of faster-rcnn_r50_fpn_1x_coco.py, but its two learning-rate drops come after 8/12 and
11/12 of the time instead of 8 and 11 epochs, so that the schedule fills the time exactly.
"""

import json
import resource
import sys
import time
from pathlib import Path

import mmdet
import torch
from mmengine.config import Config
from mmengine.hooks import Hook
from mmengine.runner import Runner


class Clock(Hook):
    """Drops the rate and stops by the clock. Scores before the first drop and at the end."""

    def __init__(self, seconds, output):
        self.marks = [seconds * 8 / 12, seconds * 11 / 12, seconds]
        self.output, self.trained, self.scores = output, 0.0, []

    def before_train(self, runner):
        self.last = time.perf_counter()

    def after_train_iter(self, runner, batch_idx, data_batch=None, outputs=None):
        self.trained += time.perf_counter() - self.last
        if self.trained >= self.marks[0]:
            self.marks.pop(0)
            if len(self.marks) != 1:
                self.score(runner)
            if not self.marks:
                sys.exit()
            for group in runner.optim_wrapper.optimizer.param_groups:
                group["lr"] *= 0.1
        self.last = time.perf_counter()

    def score(self, runner):
        metrics = runner.val_loop.run()
        runner.model.train()
        self.scores.append(
            {
                "train_seconds": round(self.trained),
                "steps": runner.iter + 1,
                "ap50": metrics.get("coco/bbox_mAP_50", 0.0),
                "ap": metrics.get("coco/bbox_mAP", 0.0),
                "peak_gb": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6, 2),
                "torch": torch.__version__,
            }
        )
        self.output.write_text(json.dumps(self.scores))


def main(folder, minutes):
    configs = Path(mmdet.__file__).parent / ".mim" / "configs"
    cfg = Config.fromfile(configs / "faster_rcnn" / "faster-rcnn_r50_fpn_1x_coco.py")
    categories = json.loads((folder / "train.json").read_text())["categories"]
    classes = tuple(category["name"] for category in categories)
    cfg.model.roi_head.bbox_head.num_classes = len(classes)
    cfg.model.backbone.init_cfg.checkpoint = str(folder / "resnet50.pth")
    for loader, name in ((cfg.train_dataloader, "train.json"), (cfg.val_dataloader, "test.json")):
        loader.dataset.update(data_root=str(folder), ann_file=name, metainfo={"classes": classes})
        loader.dataset.data_prefix.img = ""
    cfg.val_evaluator.ann_file = str(folder / "test.json")
    cfg.train_cfg.update(max_epochs=10**6, val_interval=10**6)
    cfg.param_scheduler = cfg.param_scheduler[:1]  # the warm-up; Clock makes the drops
    cfg.default_hooks.checkpoint = None
    cfg.update(work_dir=str(folder / "run"), randomness={"seed": 0})
    runner = Runner.from_cfg(cfg)
    runner.register_hook(Clock(60 * minutes, folder / "stock.json"))
    runner.train()


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), float(sys.argv[2]))
