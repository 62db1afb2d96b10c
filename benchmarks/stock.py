"""What stock MMDetection's recipe reaches on mmfire's split in a given time.

    python benchmarks/stock.py DATA

Everything is the default of faster-rcnn_r50_fpn_1x_coco.py, but its two learning-rate drops come
after 8/12 and 11/12 of the time instead of 8 and 11 epochs, so that the schedule fills the time.
It runs on the same torch as mmfire, so that only the recipe differs.
"""

import argparse
import resource
import time
from pathlib import Path

import mmdet
import timm
import torch
from mmengine.config import Config
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmfire.data.formats.coco import to_coco
from mmfire.data.loading import load_dataset
from mmfire.data.splits import SplitSettings, split_dataset
from mmfire.files import write_json
from mmfire.hardware import processor_name

FOLDER = Path("work_dirs/benchmarks/stock").resolve()
RECORD = Path(__file__).parent / "results" / "stock.json"


class Clock(Hook):
    """Drops the rate and stops by the clock. Scores before the first drop and at the end."""

    def __init__(self, seconds, record):
        self.marks = [seconds * 8 / 12, seconds * 11 / 12, seconds]
        self.record, self.trained = record, 0.0

    def before_train(self, runner):
        self.last = time.perf_counter()

    def after_train_iter(self, runner, batch_idx, data_batch=None, outputs=None):
        self.trained += time.perf_counter() - self.last
        if self.trained >= self.marks[0]:
            self.marks.pop(0)
            if len(self.marks) != 1:
                self.score(runner)
            if not self.marks:
                raise SystemExit
            for group in runner.optim_wrapper.optimizer.param_groups:
                group["lr"] *= 0.1
        self.last = time.perf_counter()

    def score(self, runner):
        metrics = runner.val_loop.run()
        runner.model.train()
        self.record["scores"].append(
            {
                "train_seconds": round(self.trained),
                "steps": runner.iter + 1,
                "ap50": metrics.get("coco/bbox_mAP_50", 0.0),
                "ap": metrics.get("coco/bbox_mAP", 0.0),
                "peak_gb": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6, 2),
            }
        )
        write_json(RECORD, self.record)


def stock_config(split):
    configs = Path(mmdet.__file__).parent / ".mim" / "configs"
    cfg = Config.fromfile(configs / "faster_rcnn" / "faster-rcnn_r50_fpn_1x_coco.py")
    classes = split.train.classes
    cfg.model.roi_head.bbox_head.num_classes = len(classes)
    for loader, part in ((cfg.train_dataloader, "train"), (cfg.val_dataloader, "test")):
        write_json(FOLDER / f"{part}.json", to_coco(getattr(split, part), FOLDER))
        loader.dataset.update(data_root=str(FOLDER), ann_file=f"{part}.json")
        loader.dataset.update(metainfo={"classes": classes}, data_prefix={"img": ""})
    cfg.val_evaluator.ann_file = str(FOLDER / "test.json")
    # The same weights as the recipe's own torchvision://resnet50.
    weights = timm.create_model("resnet50.tv_in1k", pretrained=True).state_dict()
    torch.save(weights, FOLDER / "resnet50.pth")
    cfg.model.backbone.init_cfg.checkpoint = str(FOLDER / "resnet50.pth")
    cfg.train_cfg.update(max_epochs=10**6, val_interval=10**6)
    cfg.param_scheduler = cfg.param_scheduler[:1]  # the warm-up; Clock makes the drops
    cfg.default_hooks.checkpoint = None
    cfg.update(work_dir=str(FOLDER / "run"), randomness={"seed": 0})
    return cfg


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--minutes", type=float, default=30)
    args = parser.parse_args()
    split = split_dataset(load_dataset([args.data]), SplitSettings())
    record = {
        "data": Path(args.data).name,
        "split": split.summary(),
        "hardware": processor_name(),
        "torch": torch.__version__,
        "scores": [],
    }
    runner = Runner.from_cfg(stock_config(split))
    runner.register_hook(Clock(60 * args.minutes, record))
    runner.train()


if __name__ == "__main__":
    main()
