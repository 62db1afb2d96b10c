"""`mmfire data check` and `mmfire data convert`."""

import argparse
import json
import sys

from mmfire.cli.options import Commands, add_json_flag, add_negatives, path
from mmfire.errors import DataError


def add_commands(commands: Commands) -> None:
    data = commands.add_parser("data", help="check or convert a data set")
    actions = data.add_subparsers(metavar="ACTION", required=True)

    check = actions.add_parser("check", help="count images and boxes, and list every problem")
    check.add_argument("path", type=path, nargs="+", metavar="PATH")
    add_negatives(check)
    add_json_flag(check)
    check.set_defaults(command=_check)

    convert = actions.add_parser("convert", help="write the labels as COCO JSON, in pixels")
    convert.add_argument("path", type=path, metavar="PATH")
    convert.add_argument("output", type=path, metavar="OUT.json")
    convert.set_defaults(command=_convert)


def _check(args: argparse.Namespace) -> int:
    from mmfire.data.check import check, describe_check
    from mmfire.data.loading import load_dataset

    dataset = load_dataset(args.path, args.negatives)
    print(json.dumps(check(dataset)) if args.json else describe_check(dataset))
    return 0


def _convert(args: argparse.Namespace) -> int:
    from mmfire.data.formats.coco import to_coco
    from mmfire.data.loading import describe_problems, load_dataset
    from mmfire.files import write_json

    if args.output.suffix.lower() != ".json":
        raise DataError(f"{args.output} must end in .json")
    if args.output.exists() and args.output.resolve().is_relative_to(args.path.resolve()):
        raise DataError(f"{args.output} is part of the data set, and will not be overwritten")
    dataset = load_dataset([args.path])
    for line in describe_problems(dataset.problems):
        print(line, file=sys.stderr)
    content = to_coco(dataset, args.output.parent)
    write_json(args.output, content, indent=None)
    print(f"Wrote {len(dataset)} images and {len(content['annotations'])} boxes to {args.output}")
    return 0
