"""`mmfire detect`."""

import argparse
import json
import sys
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from mmfire.cli.options import PARTLY_DONE, Commands, add_model_options, load_detector, path
from mmfire.errors import MmfireError
from mmfire.files import atomic_write

if TYPE_CHECKING:
    from mmfire.inference.result import FrameResult

STANDARD_OUTPUT = Path("-")


def add_commands(commands: Commands) -> None:
    parser = commands.add_parser("detect", help="find fires in a photo or a folder of photos")
    parser.add_argument("source", type=path, metavar="SOURCE")
    add_model_options(parser)
    parser.add_argument(
        "--json",
        type=path,
        nargs="?",
        const=STANDARD_OUTPUT,
        metavar="OUT.jsonl",
        help="write a JSON line per frame to this file, or to standard output",
    )
    parser.add_argument("--save", type=path, metavar="DIR", help="save pictures with their boxes")
    parser.set_defaults(command=_detect)


def _detect(args: argparse.Namespace) -> int:
    from mmfire.data.images import write_image
    from mmfire.inference.drawing import draw

    to_file = args.json not in (None, STANDARD_OUTPUT)
    if to_file and args.json.suffix.lower() not in (".jsonl", ".ndjson", ".json"):
        raise MmfireError(f"--json {args.json} must end in .jsonl")
    pictures = _plan(args.source, args.save)
    detector = load_detector(args)
    tally: Counter[str] = Counter()
    with atomic_write(args.json) if to_file else nullcontext() as output:
        for result, picture in zip(detector.scan(pictures), pictures.values(), strict=True):
            line = json.dumps(result.to_json())
            if output:
                output.write(f"{line}\n".encode())
            if result.reason:
                print(f"Not checked: {result.reason}", file=sys.stderr)
            if args.json == STANDARD_OUTPUT:
                print(line, flush=True)
            elif not result.reason:
                print(_describe(result), flush=True)
            if picture and result.pixels is not None:
                write_image(picture, draw(result.pixels, result.detections))
            tally["unchecked" if result.reason else "found" if result.detections else "clear"] += 1
    if len(pictures) > 1:
        summary = "{0[found]} with detections, {0[clear]} without, {0[unchecked]} not checked"
        print(f"{len(pictures)} files: {summary.format(tally)}", file=sys.stderr)
    return PARTLY_DONE if tally["unchecked"] else 0


def _plan(source: Path, save: Path | None) -> dict[Path, Path | None]:
    """The files to read, each with the place for its picture."""
    from mmfire.data.folders import list_sources
    from mmfire.inference.drawing import picture_path

    files = list_sources(source)
    if save is None:
        return dict.fromkeys(files)
    root = source if source.is_dir() else source.parent
    pictures = {file: picture_path(save, file.relative_to(root)) for file in files}
    earlier_output = {picture.resolve() for picture in pictures.values()}
    return {file: to for file, to in pictures.items() if file.resolve() not in earlier_output}


def _describe(result: "FrameResult") -> str:
    found = [
        "{} {:.2f} at ({:.0f}, {:.0f}, {:.0f}, {:.0f})".format(label, score, *box)
        for box, score, label in result.detections
    ]
    return f"{result.source}: {'; '.join(found) or 'nothing found'}"
