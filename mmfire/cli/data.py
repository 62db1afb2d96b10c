"""`mmfire data check` and `mmfire data convert`."""

import argparse
import json
import sys
from pathlib import Path

from mmfire.cli.options import (
    Commands,
    add_class_options,
    add_json_flag,
    add_negatives,
    load_data,
    path,
)
from mmfire.errors import DataError

_DATA = "labelled images as a folder, a zip, a label file or a source list (.toml)"


def add_commands(commands: Commands) -> None:
    """Add `data` and its actions to the parser."""
    data = commands.add_parser("data", help="check or convert a data set")
    actions = data.add_subparsers(metavar="ACTION", required=True)

    check = actions.add_parser("check", help="count the images and boxes, and list problems")
    check.add_argument(
        "path", type=path, nargs="+", metavar="PATH", help=f"{_DATA}, or a folder of clips"
    )
    add_negatives(check)
    add_class_options(check)
    add_json_flag(check)
    check.add_argument(
        "--all",
        action="store_true",
        help="list every problem (default: the first five of each kind)",
    )
    check.add_argument(
        "--sheet",
        type=path,
        metavar="OUT.jpg",
        help="save one picture that shows up to 24 of the images with their boxes",
    )
    check.add_argument(
        "--quick",
        action="store_true",
        help="do not decode the images; this is faster, but it finds neither near-duplicates nor "
        "damage in the middle of a file",
    )
    check.set_defaults(command=_check)

    convert = actions.add_parser("convert", help="write the labels as one COCO JSON file")
    convert.add_argument("path", type=path, metavar="PATH", help=_DATA)
    convert.add_argument("output", type=path, metavar="OUT.json", help="the file to write")
    add_class_options(convert)
    convert.set_defaults(command=_convert)


def _check(args: argparse.Namespace) -> int:
    from mmfire.data.check import check, describe_check
    from mmfire.data.clips import any_holds_clips

    if any_holds_clips(args.path):
        return _check_clips(args)
    if args.sheet:
        _check_sheet_path(args.sheet, [*args.path, *args.negatives])
    dataset = load_data(args, args.path, args.negatives, decode=not args.quick)
    report = check(dataset, decoded=not args.quick)
    print(json.dumps(report) if args.json else describe_check(report, args.all))
    if args.sheet:
        from mmfire.evaluation.plots import write_contact_sheet

        write_contact_sheet(dataset, args.sheet)
    return 0


def _check_sheet_path(sheet: Path, sources: list[Path]) -> None:
    from mmfire.data.loading import dataset_folders

    if sheet.suffix.lower() not in (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"):
        raise DataError(f"--sheet {sheet} must end in .jpg or .png")
    if any(sheet.resolve().is_relative_to(folder.resolve()) for folder in dataset_folders(sources)):
        raise DataError(f"--sheet {sheet} would become an image of the data set; save it elsewhere")


def _check_clips(args: argparse.Namespace) -> int:
    from mmfire.data.check import check_clips, describe_clip_check
    from mmfire.data.clips import load_clips

    if args.sheet:
        raise DataError("--sheet needs labelled images, and these are clips")
    report = check_clips(load_clips(args.path, args.negatives))
    print(json.dumps(report) if args.json else describe_clip_check(report))
    if report["problems"]:
        raise DataError(f"{len(report['problems'])} of the clips cannot be used")
    return 0


def _convert(args: argparse.Namespace) -> int:
    from mmfire.data.archives import open_sources
    from mmfire.data.formats.coco import to_coco
    from mmfire.data.loading import describe_problems
    from mmfire.files import write_json

    if args.output.suffix.lower() != ".json":
        raise DataError(f"{args.output} must end in .json")
    if args.output.exists() and args.output.resolve().is_relative_to(args.path.resolve()):
        raise DataError(f"{args.output} is part of the data set, and will not be overwritten")
    dataset = load_data(args, [args.path], [], decode=False)
    for line in describe_problems(dataset.problems):
        print(line, file=sys.stderr)
    # A zip's images get their paths within the zip, since the unpacked copy will not last.
    (source,) = open_sources([args.path])
    content = to_coco(dataset, source.path if source.shown else args.output.parent)
    write_json(args.output, content, indent=None)
    print(f"Wrote {len(dataset)} images and {len(content['annotations'])} boxes to {args.output}")
    return 0
