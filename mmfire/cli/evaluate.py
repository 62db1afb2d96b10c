"""`mmfire evaluate`."""

import argparse
import json
import sys

from mmfire.cli import options
from mmfire.errors import DataError


def add_commands(commands: options.Commands) -> None:
    parser = commands.add_parser("evaluate", help="score a model on all of a labelled data set")
    parser.add_argument("path", type=options.path, nargs="*", metavar="PATH")
    options.add_model_options(parser)
    options.add_negatives(parser)
    options.add_json_flag(parser)
    options.add_show_dir(parser)
    parser.add_argument(
        "--plot", type=options.path, metavar="OUT.png", help="save the precision-recall plot"
    )
    parser.set_defaults(command=_evaluate)


def _evaluate(args: argparse.Namespace) -> int:
    from mmfire.data.loading import describe_problems, load_dataset

    if not args.path and not args.negatives:
        raise DataError("give a labelled data set, --negatives, or both")
    if args.plot and args.plot.suffix.lower() != ".png":
        raise DataError(f"--plot {args.plot} must end in .png")
    dataset = load_dataset(args.path, args.negatives)
    for line in describe_problems(dataset.problems):
        print(line, file=sys.stderr)

    from mmfire.evaluation.scoring import describe_report, evaluate, report

    detector = options.load_detector(args)
    result = report(detector, evaluate(detector, dataset, args.show_dir), args.plot)
    result["images_left_out"] = sum(problem.loses_image for problem in dataset.problems)
    print(json.dumps(result) if args.json else describe_report(result))
    return options.PARTLY_DONE if result["images_left_out"] else 0
