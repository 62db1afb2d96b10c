"""The flight report: one web page that works offline.

Its reader can judge each sighting and save the verdicts. `write_dataset` turns that file into a
data set for fine-tuning.
"""

import base64
import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
from pyproj import Proj

from mmfire.errors import MmfireError
from mmfire.files import copy_file, write_json, write_text
from mmfire.flight.camera import LatLon
from mmfire.flight.coverage import FLATTEST_VIEW, FURTHEST_VIEW
from mmfire.flight.exports import Findings
from mmfire.flight.files import plural
from mmfire.flight.summary import Entry
from mmfire.inference.hot_spots import HOT_SPOT
from mmfire.maps import TILE_ORIGINS, map_script, map_style
from mmfire.media.images import is_plain_photo, write_image
from mmfire.media.recordings import UnreadFrame, read_recording

MOST_BYTES = 29_000_000
_MOST_FIRES, _MOST_POSSIBLE, _MOST_FAILURES = 1500, 300, 1000  # lines of each list
_CROP_SHARE = 0.6  # of the room for pictures, before any whole photo gets some
_UTM_BANDS = "CDEFGHJKLMNPQRSTUVWXX"

VERDICTS_VERSION = 1
_NOTICE = "mmfire drew these boxes, and a reader of its flight report accepted or rejected them.\n"


def write_page(path: Path, findings: Findings) -> None:
    """Write the report. Pictures get the room that the rest leaves of `MOST_BYTES`."""
    fires, possible = findings.fires[:_MOST_FIRES], findings.possible[:_MOST_POSSIBLE]
    listed, failures = fires + possible, findings.flight.files.failures()
    script = f"{map_script()}\n{_asset('report.js')}"
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.globals.update(utm=utm, degrees_and_minutes=degrees_and_minutes, plural=plural)
    template = environment.from_string(_asset("report.html"))
    values = {
        "findings": findings,
        "fires": fires,
        "possible": possible,
        "failures": failures[:_MOST_FAILURES],
        "more_failures": max(0, len(failures) - _MOST_FAILURES),
        "data": _page_data(findings, listed),
        "view_limits": (FLATTEST_VIEW, FURTHEST_VIEW),
        "style": map_style() + _asset("report.css"),
        "script": script,
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        "tile_origins": " ".join(TILE_ORIGINS),
    }

    def render(crops: set[Entry], photos: set[Entry]) -> bytes:
        left_out = _left_out(findings, listed, crops, photos)
        page = template.render(values, crops=crops, photos=photos, left_out=left_out)
        return page.encode(errors="replace")  # a file's name may not be valid Unicode

    room = MOST_BYTES - len(render(set(), set()))
    write_text(path, render(*_pictures_that_fit(listed, room)).decode())


def utm(position: LatLon) -> str | None:
    """A position as a UTM zone and band with metres east and north. None near the poles."""
    lat, lon = position
    if not -80 <= lat <= 84:
        return None
    zone = int((lon + 180) // 6) % 60 + 1
    if 56 <= lat < 64 and 3 <= lon < 12:  # Norway
        zone = 32
    elif lat >= 72 and 0 <= lon < 42:  # Svalbard
        zone = 31 + 2 * int((lon + 3) // 12)
    east, north = _utm_projection(zone, lat < 0)(lon, lat)
    return f"{zone}{_UTM_BANDS[int(lat + 80) // 8]} {east:.0f} E {north:.0f} N"


def degrees_and_minutes(position: LatLon) -> str:
    """A position in the form that air crews use, such as 33° 30.000' S, 150° 15.000' E."""
    halves = []
    for value, letters in zip(position, ("NS", "EW"), strict=True):
        degrees, minutes = divmod(round(abs(value) * 60, 3), 60)
        halves.append(f"{degrees:.0f}° {minutes:06.3f}' {letters[value < 0]}")
    return ", ".join(halves)


@cache
def _utm_projection(zone: int, south: bool) -> Proj:
    return Proj(f"EPSG:{(32700 if south else 32600) + zone}")


def _asset(name: str) -> str:
    return files("mmfire.flight").joinpath(name).read_text("utf-8")


def _pictures_that_fit(entries: list[Entry], room: int) -> tuple[set[Entry], set[Entry]]:
    """The entries that get their close-up, and those that get their whole photo too."""
    crops: set[Entry] = set()
    photos: set[Entry] = set()
    used = 0
    for chosen, index, limit in ((crops, 0, _CROP_SHARE * room), (photos, 1, room)):
        for entry in entries:
            if pictures := entry.best.pictures:
                size = len(pictures[index]) + 400  # with its markup
                if used + size > limit:
                    break
                used += size
                chosen.add(entry)
    return crops, photos & crops


def _left_out(
    findings: Findings, listed: list[Entry], crops: set[Entry], photos: set[Entry]
) -> list[str]:
    counts = {
        "the {} with the lowest scores": (len(findings.fires) - _MOST_FIRES, "fire"),
        "the weakest {}": (len(findings.possible) - _MOST_POSSIBLE, "possible sighting"),
        "the close-ups of {}": (len(listed) - len(crops), "listed sighting"),
        "the whole photos of {}": (len(listed) - len(photos), "listed sighting"),
        "{} of the ground seen": (findings.outline[2], "small piece"),
    }
    return [text.format(plural(*count)) for text, count in counts.items() if count[0] > 0]


def _page_data(findings: Findings, listed: list[Entry]) -> dict[str, Any]:
    """What report.js draws on the map, and what it needs to save verdicts as labels."""
    names = {fire: entry.name for entry in listed for fire in entry.parts}
    views: dict[tuple[str, int], dict[str, Any]] = {}
    for view in (fire.best.view for fire in names):
        boxes = [
            {"box": [round(v, 1) for v in seen.box], "label": seen.label, "entry": names.get(fire)}
            for seen, fire in view.boxes
            if seen.label != HOT_SPOT
        ]
        if boxes:
            file = findings.names[view.source]
            picture = {"file": file, "frame": view.frame, "size": view.size, "boxes": boxes}
            views.setdefault((file, view.frame), picture)  # a reported fire's view comes first
    markers = [
        {
            "name": entry.name,
            "kind": entry.kind if entry.name.isdigit() else "possible",
            "position": entry.position,
            "error": entry.place and entry.place.error_m,
        }
        for entry in listed
        if entry.position
    ]
    identity = repr([(entry.name, findings.describe(entry)) for entry in listed])
    mosaic = findings.flight.mosaic
    return {
        "id": hashlib.sha256(identity.encode(errors="replace")).hexdigest()[:16],
        "version": VERDICTS_VERSION,
        "markers": markers,
        "paths": findings.paths,
        "seen": findings.outline[0],
        "mosaic": mosaic and mosaic.picture(),
        "views": list(views.values()),
    }


def write_dataset(verdicts: Path, files: Mapping[str, Path], folder: Path) -> int:
    """Write the judged photos and video frames with their COCO labels. Returns their number.

    `files` has the flight's files by the short names that the report gave them.
    """
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise MmfireError(f"{folder} is not empty; it may hold labels that someone corrected")
    content, by_file = _read_verdicts(verdicts)
    if missing := [name for name in by_file if name not in files]:
        raise MmfireError(
            f"{verdicts} names {missing[0]}, which is not among the sources. "
            "Give the same sources as when the report was made."
        )
    try:
        for name, images in by_file.items():
            for image, path in _save_frames(files[name], images, folder / "images"):
                image["file_name"] = path.name
    finally:  # images without their labels would be taken to show no fire
        write_json(folder / "annotations" / "instances_default.json", content, indent=None)
    write_text(folder / "README.txt", _NOTICE)
    return len(content["images"])


def _read_verdicts(path: Path) -> tuple[dict[str, Any], dict[str, dict[int, dict[str, Any]]]]:
    """The file's content, and its COCO images by file name and frame."""
    by_file: dict[str, dict[int, dict[str, Any]]] = defaultdict(dict)
    try:
        content = json.loads(path.read_bytes())
        if content["info"]["version"] > VERDICTS_VERSION:
            raise MmfireError(f"{path} comes from a newer mmfire; upgrade this one")
        for image in content["images"]:
            image["id"] = int(image["id"])
            by_file[image["file_name"]][int(image.pop("frame"))] = image
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise MmfireError(f"{path} is not a file of verdicts saved by a flight report") from error
    return content, by_file


def _save_frames(
    source: Path, images: dict[int, dict[str, Any]], folder: Path
) -> Iterator[tuple[dict[str, Any], Path]]:
    """Save the frames of `source` that are the keys of `images`."""

    def path(image: dict[str, Any], suffix: str) -> Path:
        return folder / f"{source.stem[-150:]}_{image['id']}{suffix}"

    if is_plain_photo(source):
        for image in images.values():  # with --fps, a photo has the number of its place in a folder
            copy_file(source, path(image, source.suffix))
            yield image, path(image, source.suffix)
        return
    wanted = dict(images)
    for frame in read_recording([source]):
        if not isinstance(frame, UnreadFrame) and frame.number in wanted:
            image = wanted.pop(frame.number)
            write_image(path(image, ".jpg"), frame.pixels(frame.size))
            yield image, path(image, ".jpg")
        if not wanted:
            return
    raise MmfireError(f"{source} has no readable frame {min(wanted)}, which the verdicts name")
