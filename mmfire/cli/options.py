"""Options that several commands share."""

import argparse
import importlib
import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from mmfire.errors import MmfireError

if TYPE_CHECKING:
    from mmfire.inference.detector import Detector

logger = logging.getLogger(__name__)

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
SOME_INPUT_UNUSED = 1


def path(text: str) -> Path:
    """An unset shell variable must not come to mean the current folder."""
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    return Path(text).expanduser()


def add_json_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def add_negatives(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--negatives",
        type=path,
        action="append",
        default=[],
        metavar="DIR",
        help="a folder of images without fire; may be repeated",
    )


def add_show_dir(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--show-dir", type=path, metavar="DIR", help="save pictures with true and found boxes"
    )


def add_model_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", type=path, required=True, metavar="FILE", help="a model.pth from training")
    add("--threshold", type=float, help="the lowest score to report (default: the model's own)")
    add("--device", help="cpu, cuda or cuda:N (default: a GPU if there is one)")
    add("--precision", choices=("auto", "fp32", "bf16"), default="auto")
    add(
        "--import",
        dest="modules",
        action="append",
        default=[],
        metavar="MODULE",
        help="a module of yours that registers parts of the model",
    )


def load_detector(args: argparse.Namespace) -> "Detector":
    from mmfire.inference.detector import Detector

    if args.modules:
        sys.path.append(str(Path.cwd()))
    try:
        for module in args.modules:
            importlib.import_module(module)
    except ImportError as error:
        raise MmfireError(f"--import failed: {error}") from error
    detector = Detector(
        args.model, threshold=args.threshold, device=args.device, precision=args.precision
    )
    if detector.card.synthetic:
        logger.warning("This model was trained on synthetic scenes; do not trust it on real fires.")
    return detector
