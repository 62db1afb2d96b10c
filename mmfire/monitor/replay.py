"""Playing recordings through the camera pipeline, to try a model or settings on them."""

import statistics
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from mmfire.data.clips import Clip
from mmfire.errors import MmfireError
from mmfire.evaluation.clips import describe_training_overlap, training_overlap
from mmfire.inference.detector import Detector
from mmfire.inference.result import FrameResult, seconds
from mmfire.media.files import is_image, is_video, list_files
from mmfire.media.frames import Frame, UnreadFrame
from mmfire.media.recordings import group_recordings
from mmfire.monitor.log import Event
from mmfire.monitor.pipeline import CameraPipeline
from mmfire.monitor.settings import Camera, Rules


class Playback(NamedTuple):
    """What one recording gave."""

    alarms: list[tuple[int, Event]]  # each with the number of the frame that raised it
    results: list[FrameResult]  # one for each frame


def play(
    detector: Detector, rules: Rules, frames: Iterable[Frame | UnreadFrame], name: str = ""
) -> Playback:
    """Play one recording as a watch would, without logging or sending anything."""
    alarms = []

    def keep_alarm(event: Event, frame: Frame | None) -> None:
        if event.kind == "alarm" and frame:
            alarms.append((frame.number, event))

    return Playback(alarms, list(CameraPipeline(name, rules, detector, keep_alarm).play(frames)))


def replay(detector: Detector, clips: Sequence[Clip], rules: Rules) -> dict[str, Any]:
    """Score the alarms on labelled clips. docs/monitoring.md explains the figures."""
    outcomes = [_score_clip(detector, clip, rules) for clip in clips]
    return _summary(outcomes) | training_overlap(detector.card, clips)


def replay_cameras(
    cameras: Sequence[Camera], detectors: Sequence[Detector], clips: Sequence[Clip]
) -> dict[str, Any]:
    """Like `replay`, but each clip is played with the model and the settings of its camera."""
    owners = [_camera_of(clip, cameras) for clip in clips]
    outcomes = [
        {"camera": cameras[index].name} | _score_clip(detectors[index], clip, cameras[index])
        for clip, index in zip(clips, owners, strict=True)
    ]
    overlaps = [
        training_overlap(detectors[index].card, [clip])
        for clip, index in zip(clips, owners, strict=True)
    ]
    return _summary(outcomes) | {
        "clips_seen_in_training": sum(overlap["clips_seen_in_training"] for overlap in overlaps),
        "synthetic_data": any(overlap["synthetic_data"] for overlap in overlaps),
    }


def replay_sources(cameras: Sequence[Camera], detectors: Sequence[Detector]) -> dict[str, Any]:
    """List the alarms in each camera's own `source`: an unlabelled video, or a folder of them."""
    recordings = []
    for camera, detector in zip(cameras, detectors, strict=True):
        for clip in _source_clips(camera):
            alarms, results = _play_clip(detector, clip, camera)
            recordings.append({"camera": camera.name} | _listing(clip, alarms, results))
    return {"recordings": recordings}


def describe_replay(result: dict[str, Any]) -> str:
    """The result of any of the replay functions, in sentences."""
    if "recordings" in result:
        return "\n".join(map(_describe_recording, result["recordings"]))
    lines = [f"Missed {result['missed']} of {result['events']} fires."]
    if (delay := result["median_seconds_to_alarm"]) is not None:
        lines.append(f"Median time to alarm: {delay:.1f} s.")
    if (rate := result["false_alarms_per_hour"]) is not None:
        count, hours = result["false_alarms"], result["clear_hours"]
        lines.append(f"False alarms: {count} in {hours:.3f} smoke-free hours; {rate:.1f} an hour.")
    if count := result["frames_not_checked"]:
        lines.append(f"{count} frames could not be checked; they are not in the smoke-free time.")
    return "\n".join(lines + describe_training_overlap(result))


def _describe_recording(recording: dict[str, Any]) -> str:
    title = (
        "{camera}, {name}: alarms: {count}; frames not checked: {frames_not_checked} of {frames}"
    )
    lines = [title.format(count=len(recording["alarms"]), **recording)]
    for alarm in recording["alarms"]:
        view = f" in {alarm['view']}" if "view" in alarm else ""
        lines.append(f"  at {alarm['seconds']:.1f} s{view}: {alarm['message']}")
    return "\n".join(lines)


def _summary(outcomes: list[dict[str, Any]]) -> dict[str, Any]:
    delays = [clip["seconds_to_alarm"] for clip in outcomes if clip["seconds_to_alarm"] is not None]
    fires, false, clear = (
        sum(clip[key] for clip in outcomes) for key in ("smoke", "false_alarms", "clear_seconds")
    )
    return {
        "events": fires,
        "missed": fires - len(delays),
        "median_seconds_to_alarm": statistics.median(delays) if delays else None,
        "false_alarms": false,
        "clear_hours": clear / 3600,
        "false_alarms_per_hour": 3600 * false / clear if clear else None,
        "frames_not_checked": sum(clip["frames_not_checked"] for clip in outcomes),
        "clips": outcomes,
    }


def _play_clip(detector: Detector, clip: Clip, rules: Rules) -> Playback:
    """The clip's own frame rate counts, whatever the live camera's is."""
    rules = rules.model_copy(update={"every": clip.gap if clip.is_slow else 0})
    return play(detector, rules, clip.frames(), clip.name)


def _listing(
    clip: Clip, alarms: list[tuple[int, Event]], results: list[FrameResult]
) -> dict[str, Any]:
    keys = "message", "label", "score", "box", "view", "bearing"
    return {
        "name": clip.name,
        "frames": len(results),
        "frames_not_checked": sum(result.status == "unsupported" for result in results),
        "alarms": [
            {"frame": number, "seconds": seconds(results[number])}
            | {key: value for key, value in event.to_json().items() if key in keys}
            for number, event in alarms
        ],
    }


def _score_clip(detector: Detector, clip: Clip, rules: Rules) -> dict[str, Any]:
    alarms, results = _play_clip(detector, clip, rules)
    delays = [
        seconds(results[number]) - seconds(results[clip.onset or 0])
        for number, event in alarms
        if clip.is_found_by(np.array([event.box]), number)
    ]
    return _listing(clip, alarms, results) | {
        "smoke": clip.onset is not None,
        "seconds_to_alarm": min(delays, default=None),
        "false_alarms": sum(not clip.has_smoke(number) for number, _ in alarms),
        "clear_seconds": sum(
            seconds(now) - seconds(before)
            for before, now in pairwise(result for result in results if result.status != "skipped")
            if before.status == now.status == "ok" and not clip.has_smoke(now.frame)
        ),
    }


def _camera_of(clip: Clip, cameras: Sequence[Camera]) -> int:
    """The index of the only camera, or of the one that is named like the clip's folder or scene."""
    if len(cameras) == 1:
        return 0
    path, names = PurePosixPath(clip.name.casefold()), [c.name.casefold() for c in cameras]
    for name in (path.stem, *reversed(path.parts), clip.scene):
        if name in names:
            return names.index(name)
    raise MmfireError(
        f"{clip.name} belongs to no camera; put it in a folder that has its camera's name, "
        "or choose one camera with --camera"
    )


def _source_clips(camera: Camera) -> list[Clip]:
    if not camera.is_local:
        raise MmfireError(f"{camera.name} is a live camera; also name a folder of labelled clips")
    source = Path(camera.source)
    files = list_files(source) if source.is_dir() else [source]
    clips = []
    for group in group_recordings(file for file in files if is_video(file) or is_image(file)):
        path = group[0] if is_video(group[0]) else group[0].parent
        name = path.relative_to(source.parent).as_posix() if source.is_dir() else source.name
        clips.append(Clip(name, group, camera.name, fps=1 / camera.every if camera.every else None))
    if not clips:
        raise MmfireError(f"{camera.name}: {source} holds no pictures or videos")
    return clips
