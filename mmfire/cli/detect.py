"""`mmfire detect`."""

import argparse
import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from mmfire.cli.options import PARTLY_DONE, Commands, add_model_options, load_detector, path
from mmfire.errors import MmfireError

if TYPE_CHECKING:
    from mmfire.flight.ground import GroundFinder

STANDARD_OUTPUT = Path("-")
_FLIGHT_FILES = {
    "report": (".html", "write a web page with a map and each fire; it works offline"),
    "geojson": (".geojson", "write the fires for a GIS program"),
    "kml": (".kml", "write the fires, the path and the ground seen for Google Earth"),
    "gpx": (".gpx", "write the fires as waypoints for a GPS device or a phone"),
}


def add_commands(commands: Commands) -> None:
    """Add the `detect` command."""
    about = "find fires in photos, videos or folders of them"
    parser = commands.add_parser("detect", help=about, description=f"{about.capitalize()}.")
    add = parser.add_argument
    add("sources", type=path, nargs="+", metavar="SOURCE", help="a photo, a video or a folder")
    add(
        "--every-frame",
        action="store_true",
        help="check every frame of a video (default: as many as the camera's movement needs)",
    )
    add(
        "--fps",
        type=float,
        help="the true frames per second of a time-lapse or of a folder of frames; "
        "0.0167 is one frame a minute",
    )
    add(
        "--hot-spot",
        type=float,
        metavar="CELSIUS",
        help="in thermal photos, report what is at least this hot (default: 100)",
    )
    add_model_options(parser)
    _add_output_options(parser)
    _add_flight_options(parser)
    parser.set_defaults(command=_detect)


def _add_output_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("output").add_argument
    add(
        "--json",
        type=path,
        nargs="?",
        const=STANDARD_OUTPUT,
        metavar="OUT.jsonl",
        help="write one line of JSON for each frame to this file, or to standard output",
    )
    add("--save", type=path, metavar="DIR", help="save copies with the boxes drawn on them")
    add(
        "--labels",
        type=path,
        metavar="DIR",
        help="write the pictures and their boxes as a data set, to correct and to train on",
    )
    add(
        "--label-format",
        choices=("yolo", "coco"),
        default="yolo",
        help="the format of that data set (default: yolo)",
    )


def _add_flight_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("drone flights").add_argument
    for name, (suffix, about) in _FLIGHT_FILES.items():
        add(f"--{name}", type=path, metavar=f"OUT{suffix}", help=about)
    add(
        "--geojson-coverage",
        action="store_true",
        help="add the flight path and the ground seen to the GeoJSON file",
    )
    add(
        "--dem",
        type=path,
        metavar="TERRAIN.tif",
        help="a GeoTIFF of ground elevations in any projection, for exact places in hills",
    )
    add(
        "--take-off",
        type=float,
        nargs=2,
        metavar=("LAT", "LON"),
        help="with --dem, where the drone took off (default: estimated from the flight)",
    )
    add(
        "--ground-elevation",
        type=float,
        metavar="METRES",
        help="without --dem, the elevation of flat ground, on the scale of the drone's absolute "
        "altitude (default: the ground is as high as the take-off point)",
    )
    add(
        "--verdicts",
        type=path,
        metavar="FILE",
        help="do not search, but turn the verdicts saved from a report into a data set in the "
        "folder of --labels",
    )


def _detect(args: argparse.Namespace) -> int:
    from mmfire.cli.console import ConsoleReporter
    from mmfire.flight.batch import BatchInference, Outputs

    json_lines = None if args.json == STANDARD_OUTPUT else args.json
    flight = {name: file for name in _FLIGHT_FILES if (file := getattr(args, name))}
    _check(args, json_lines, flight)
    if args.verdicts:
        return _save_verdicts(args)
    outputs = Outputs(
        json_lines, args.save, args.labels, args.label_format, flight, args.geojson_coverage
    )
    batch, grounds = BatchInference(args.sources, outputs, args.dem), _grounds(args)
    detector = load_detector(args)
    if args.hot_spot is not None:
        detector.hot_spot_c = args.hot_spot
    if detector.card.flames_only:
        print("This model looks for flames only, not for smoke.", file=sys.stderr)
    reporter = ConsoleReporter(batch.names, as_json=args.json == STANDARD_OUTPUT)
    batch.run(detector, reporter, grounds, args.fps, args.every_frame)
    return PARTLY_DONE if reporter.files.not_checked else 0


def _check(args: argparse.Namespace, json_lines: Path | None, flight: dict[str, Path]) -> None:
    if json_lines and json_lines.suffix.lower() not in (".jsonl", ".ndjson", ".json"):
        raise MmfireError(f"--json {json_lines} must end in .jsonl")
    for name, file in flight.items():
        if file.suffix.lower() != (suffix := _FLIGHT_FILES[name][0]):
            raise MmfireError(f"--{name} {file} must end in {suffix}")
        if file.is_dir():
            raise MmfireError(f"--{name} {file} is a folder")
    needs = {"take_off": "dem", "geojson_coverage": "geojson", "verdicts": "labels"}
    for option, needed in needs.items():
        if getattr(args, option) and not getattr(args, needed):
            raise MmfireError(f"--{option.replace('_', '-')} needs --{needed}")
    if args.verdicts and (flight or args.json or args.save):
        raise MmfireError("--verdicts does not search, so it can write only --labels")
    if args.dem and args.ground_elevation is not None:
        raise MmfireError("give either --dem or --ground-elevation, not both")
    if not math.isfinite(args.ground_elevation or 0):
        raise MmfireError("--ground-elevation must be a number of metres")
    if not math.isfinite(args.hot_spot or 0):
        raise MmfireError("--hot-spot must be a temperature in degrees Celsius")


def _grounds(args: argparse.Namespace) -> "GroundFinder":
    from mmfire.flight.ground import GroundFinder

    if not args.dem:
        return GroundFinder(args.ground_elevation)
    from mmfire.flight.terrain import Terrain

    terrain = Terrain(args.dem)
    if args.take_off and not terrain.covers(*args.take_off):
        raise MmfireError(f"--take-off is not within {args.dem}; give the latitude first")
    return GroundFinder(terrain=terrain, take_off=args.take_off and tuple(args.take_off))


def _save_verdicts(args: argparse.Namespace) -> int:
    from mmfire.flight.batch import list_inputs
    from mmfire.flight.files import plural
    from mmfire.flight.report import write_dataset

    files = {name.as_posix(): file for file, name in list_inputs(args.sources).items()}
    count = write_dataset(args.verdicts, files, args.labels)
    print(f"Wrote {plural(count, 'labelled picture')} to {args.labels}", file=sys.stderr)
    return 0
