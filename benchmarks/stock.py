"""What stock MMDetection's recipe reaches on mmfire's split in a given time.

    python benchmarks/stock.py DATA --python STOCK_ENVIRONMENT/bin/python
"""

import argparse
import json
import os
import subprocess
from pathlib import Path

import timm
import torch

from mmfire.data.formats.coco import to_coco
from mmfire.data.loading import load_dataset
from mmfire.data.splits import SplitSettings, split_dataset
from mmfire.files import write_json
from mmfire.hardware import processor_name

HERE = Path(__file__).parent


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--python", required=True, help="the stock environment's interpreter")
    parser.add_argument("--minutes", type=float, default=30)
    args = parser.parse_args()

    folder = Path("work_dirs/benchmarks/stock").resolve()
    split = split_dataset(load_dataset([args.data]), SplitSettings())
    write_json(folder / "train.json", to_coco(split.train, folder))
    write_json(folder / "test.json", to_coco(split.test, folder))
    # The same weights as the recipe's own torchvision://resnet50.
    weights = timm.create_model("resnet50.tv_in1k", pretrained=True).state_dict()
    torch.save(weights, folder / "resnet50.pth")
    # That torch build hangs in a convolution's backward pass if OpenMP shrinks its team of threads.
    environment = {**os.environ, "MKL_DYNAMIC": "FALSE", "OMP_DYNAMIC": "FALSE"}
    command = [args.python, HERE / "stock_recipe.py", folder, str(args.minutes)]
    subprocess.run(command, check=True, env=environment)
    record = {
        "data": Path(args.data).name,
        "split": split.summary(),
        "hardware": processor_name(),
        "scores": json.loads((folder / "stock.json").read_text()),
    }
    write_json(HERE / "results" / "stock.json", record)


if __name__ == "__main__":
    main()
