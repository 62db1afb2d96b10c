"""Learning from judged alarms: their training data, and whether a new model does better on them.

The training itself needs torch, and is started by `mmfire.cli.learn`.
"""

import json
import logging
import math
import statistics
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmfire.boxes import intersections
from mmfire.data.dataset import Dataset, Sample
from mmfire.data.formats.coco import to_coco
from mmfire.errors import MmfireError
from mmfire.files import copy_file, write_json, write_text
from mmfire.inference.detector import Detector
from mmfire.media.frames import Frame
from mmfire.media.images import read_image
from mmfire.monitor.feedback import AlarmRecord, DrawnZones, alarm_records
from mmfire.monitor.log import Event, read_events
from mmfire.monitor.recordings import RecordedFrame, Recording, RecordingStore
from mmfire.monitor.replay import play
from mmfire.monitor.settings import Camera, Rules

logger = logging.getLogger(__name__)

_PICTURES_OF_AN_ALARM = 6  # more would be near-duplicates
_HELD_OUT_SHARE = 1 / 3
_FEWEST_TO_HOLD_OUT = 3  # alarms with one verdict


class JudgedAlarm(NamedTuple):
    """A confirmed fire or a false alarm, with its recording and the rules to replay it by."""

    event: Event
    is_fire: bool
    recording: Recording
    files: list[Path]  # one for each frame
    rules: Rules

    @property
    def day(self) -> str:
        """Its date in UTC."""
        return self.event.time[:10]

    def touches(self, places: Sequence[Sequence[float]]) -> np.ndarray:
        """Whether each of N places, in fractions of the frame, overlaps the alarm's."""
        return intersections(np.reshape(places, (-1, 4)), np.array([self.event.place]))[:, 0] > 0

    def copied_to(self, folder: Path) -> "JudgedAlarm":
        """The same with copies of its files, which a running watch cannot delete."""
        copies = [folder / self.event.id / file.name for file in self.files]
        for file, copy in zip(self.files, copies, strict=True):
            copy_file(file, copy)
        return self._replace(files=copies)

    def frames(self) -> Iterator[Frame]:
        """The recorded frames, with their times in seconds since the first."""
        start = self.recording.frames[0].seconds
        for number, (file, frame) in enumerate(zip(self.files, self.recording.frames, strict=True)):
            yield Frame.of(read_image(file), str(file), number, frame.seconds - start)


def judged_alarms(log_folder: Path, cameras: Sequence[Camera]) -> list[JudgedAlarm]:
    """The confirmed fires and false alarms of these cameras that have a recording, oldest first.

    A known source is real smoke or flame, so it must not be learnt as background. For the same
    reason, a false alarm is left out if an alarm with any other verdict, or none, shared its view.
    """
    records = list(alarm_records(read_events(log_folder / "alarms.jsonl")).values())
    store, zones = RecordingStore(log_folder), DrawnZones(log_folder)
    by_name, alarms = {camera.name: camera for camera in cameras}, []
    for record in records:
        event, camera = record.event, by_name.get(record.event.camera)
        if not camera or record.verdict not in ("fire", "false_alarm"):
            continue
        if not (recording := store.read(event.id)):
            logger.warning("Alarm %d is left out: it has no recording.", event.number)
        elif record.verdict != "fire" and any(_may_show(record, recording, r) for r in records):
            logger.warning("Alarm %d is left out: another one may be real.", event.number)
        else:
            drawn = [
                zone.place for zone in zones.of(camera.name, event.view) if zone.time < event.time
            ]
            gaps = [now.seconds - before.seconds for before, now in pairwise(recording.frames)]
            changes = {
                "presets": [],
                "ignore": camera.zones(event.view) + drawn,
                "every": statistics.median(gaps or [0]),
            }
            files = [store.file(event.id, number) for number in range(len(recording.frames))]
            rules = camera.model_copy(update=changes)
            alarms.append(JudgedAlarm(event, record.verdict == "fire", recording, files, rules))
    return alarms


def require_both_verdicts(alarms: Sequence[JudgedAlarm]) -> None:
    """Without a fire, a model that never raises an alarm would pass for the best."""
    fires = sum(alarm.is_fire for alarm in alarms)
    if not 0 < fires < len(alarms):
        raise MmfireError(
            "learning needs at least one confirmed fire and one false alarm with their recordings "
            f"(confirmed fires: {fires}; false alarms: {len(alarms) - fires}). "
            "Judge alarms on the page of `mmfire watch --serve`"
        )


def hold_out(alarms: Sequence[JudgedAlarm]) -> tuple[list[JudgedAlarm], list[JudgedAlarm]]:
    """Split alarms, given oldest first, into those to train on and those to keep for the test.

    Of each verdict, the newest third is held out. It is taken in whole days, because the alarms of
    one day often show the same cloud or fire. The oldest day is always trained on.
    """
    held: list[JudgedAlarm] = []
    for is_fire in (False, True):
        alike = [alarm for alarm in alarms if alarm.is_fire == is_fire]
        days = [list(day) for _, day in groupby(alike, lambda alarm: alarm.day)]
        wanted = _HELD_OUT_SHARE * len(alike) if len(alike) >= _FEWEST_TO_HOLD_OUT else 0
        while wanted > 0 and days[1:]:
            wanted -= len(days[-1])
            held += days.pop()
    held_ids = {alarm.event.id for alarm in held}
    return [alarm for alarm in alarms if alarm.event.id not in held_ids], held


def write_training_data(
    alarms: Sequence[JudgedAlarm], classes: Sequence[str], folder: Path
) -> Path:
    """Write a COCO data set, and return the file of a source list that trains on all of it.

    Its boxes are the model's own, at the place of a confirmed fire. Those at a false alarm are
    dropped, so that they are learnt as background. Nobody judged the others, so they are ignored.
    """
    samples, data = [], folder / "alarms"
    for alarm in alarms:
        frames = alarm.recording.frames
        shown = [n for n, frame in enumerate(frames) if alarm.touches(_places(frame)).any()]
        for number in shown[:: math.ceil(len(shown) / _PICTURES_OF_AN_ALARM) or 1]:
            file = data / "images" / f"alarm_{alarm.event.number:06d}_{number:03d}.jpg"
            copy_file(alarm.files[number], file)
            samples.append(_sample(alarm, frames[number], file, classes))
    write_json(data / "annotations.json", to_coco(Dataset(tuple(classes), tuple(samples)), data))
    write_text(
        folder / "sources.toml",
        f'[[source]]\npath = "alarms"\nrole = "train"\nlabelled = {json.dumps(list(classes))}\n'
        'terms = "our own pictures; the boxes are model-labelled, and judged by an operator"\n',
    )
    return folder / "sources.toml"


def replay_alarm(detector: Detector, alarm: JudgedAlarm) -> dict[str, Any]:
    """How many alarms a model raises in a recording, and when it first raises the judged one.

    `seconds` count from the alarm that the watch raised, and are None if the model misses it.
    """
    raised = play(detector, alarm.rules, alarm.frames()).alarms
    frames = alarm.recording.frames
    times = (
        round(frames[number].seconds - frames[alarm.recording.alarm_frame].seconds, 3)
        for number, event in raised
        if event.place and alarm.touches([event.place])[0]
    )
    return {"alarms": len(raised), "seconds": min(times, default=None)}


def compare(rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Decide between two models, from a row for each alarm.

    A row has `is_fire`, `held_out`, and the results of `replay_alarm` as `old` and `new`. If some
    false alarms were held out, they must fall among those. A fire that the new model misses
    always counts against it, because the watch did find that fire.
    """
    false = [row for row in rows if not row["is_fire"]]
    groups = {
        "held_out": [row for row in false if row["held_out"]],
        "trained_on": [row for row in false if not row["held_out"]],
    }
    counts = {
        name: {model: sum(row[model]["alarms"] for row in group) for model in ("old", "new")}
        | {"recordings": len(group)}
        for name, group in groups.items()
    }
    deciding = counts["held_out" if groups["held_out"] else "trained_on"]
    total = {model: sum(count[model] for count in counts.values()) for model in ("old", "new")}
    falls = deciding["new"] < deciding["old"] and total["new"] < total["old"]
    later = sum(_is_later(row) for row in rows if row["is_fire"])
    return {
        "recommended": falls and not later,
        "false_alarms_fall": falls,
        "fires_found_later": later,
        "false_alarms": counts,
        "alarms": list(rows),
    }


def describe_comparison(result: dict[str, Any]) -> str:
    """The result of `compare`, with `model` and `cameras` added, in sentences."""
    lines = [f"Cameras: {', '.join(result['cameras'])}"]
    for name, words in (("held_out", "held out of training"), ("trained_on", "trained on")):
        if (count := result["false_alarms"][name])["recordings"]:
            lines.append(
                f"False alarms in the recordings that were {words} ({count['recordings']}): "
                f"{count['old']} with the old model, {count['new']} with the new one."
            )
    fires = [row for row in result["alarms"] if row["is_fire"]]
    for row in fires:
        use = "held out" if row["held_out"] else "trained on"
        time = row["time"][:16].replace("T", " ")
        lines.append(f"Fire at {row['camera']}, {time} UTC ({use}): {_timing(row)}.")
    has_held_out = {
        "false alarms": result["false_alarms"]["held_out"]["recordings"],
        "fires": any(row["held_out"] for row in fires),
    }
    if lacking := " and ".join(things for things, has in has_held_out.items() if not has):
        lines.append(
            f"There are too few {lacking} to hold some out. The new model has learnt those that "
            "it is tested on, so it will probably do worse on new ones."
        )
    if result["recommended"]:
        setting = f"model = {json.dumps(result['model'], ensure_ascii=False)}"
        lines.append(f"The new model is recommended. To use it, set for these cameras: {setting}")
    elif result["fires_found_later"]:
        lines.append("Keep the old model: the new one finds a confirmed fire later, or misses it.")
    else:
        lines.append("Keep the old model: false alarms do not fall with the new one.")
    return "\n".join(lines)


def _may_show(record: AlarmRecord, recording: Recording, other: AlarmRecord) -> bool:
    """Whether a recording may show the fire of another alarm."""
    if other.verdict == "false_alarm":
        return False
    if (other.event.camera, other.event.view) != (record.event.camera, record.event.view):
        return False
    end = other.end.unix_time if other.end else math.inf
    return (
        other.event.unix_time <= recording.frames[-1].time + 1 and end >= recording.frames[0].time
    )


def _places(frame: RecordedFrame) -> list[Sequence[float]]:
    return [box.place for box in frame.boxes]


def _sample(alarm: JudgedAlarm, frame: RecordedFrame, file: Path, classes: Sequence[str]) -> Sample:
    names = [name.casefold() for name in classes]
    boxes = [box for box in frame.boxes if box.label.casefold() in names]
    is_judged = alarm.touches([box.place for box in boxes])
    kept = ~is_judged | alarm.is_fire
    pixels = np.reshape([box.place for box in boxes], (-1, 4)) * np.tile(frame.size, 2)
    labels = np.array([names.index(box.label.casefold()) for box in boxes], int)
    return Sample(file, *frame.size, pixels[kept], labels[kept], ~is_judged[kept])


def _is_later(row: dict[str, Any]) -> bool:
    """Where the old model misses a fire in the replay, the time of the real alarm counts."""
    new = row["new"]["seconds"]
    return new is None or new > (row["old"]["seconds"] or 0)


def _timing(row: dict[str, Any]) -> str:
    if row["new"]["seconds"] is None:
        return "the new model MISSES it" + ", as the old one does here" * (
            row["old"]["seconds"] is None
        )
    change = row["new"]["seconds"] - (row["old"]["seconds"] or 0)
    if not change:
        return "found at the same time"
    return f"found {abs(change):.0f} s {'LATER' if change > 0 else 'earlier'}"
