"""What the picture checks cost, and what sampling a video saves and loses. Needs an idle machine.

python benchmarks/media_speed.py DATA [CASE]...

DATA holds the folders flame and video. The 4K and 1080p videos are synthetic: a view that moves
across a FLAME photo.
"""

import json
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import av
import numpy as np
from records import fill_record

from mmfire import Detector
from mmfire.cli import main as command
from mmfire.inference.status import StatusRule
from mmfire.media import recordings
from mmfire.media.images import read_image, resized
from mmfire.media.video import read_video

PHOTOS, STREAM_SECONDS, FLIGHT_SECONDS, RATE = 10, 4, 20, 30


@contextmanager
def generated_video(data, size, seconds, speed):
    """H.264 with a key frame each second. `speed` is in frame widths a second."""
    photo = resized(read_image(min((data / "flame" / "images").iterdir())), size)
    ground, rng = np.hstack([photo, photo[:, ::-1], photo]), np.random.default_rng(0)
    noise = rng.integers(0, 4, (size[1], 2 * size[0], 1), np.uint8)
    with tempfile.TemporaryDirectory() as folder:
        with av.open(path := Path(folder, "a.mp4"), "w") as container:
            options = {"preset": "veryfast", "crf": "20", "g": str(RATE), "sc_threshold": "0"}
            stream = container.add_stream("libx264", RATE, options, width=size[0], height=size[1])
            for number in range(seconds * RATE):
                left = round(number / RATE * speed * size[0]) % (2 * size[0])
                grain = noise[:, rng.integers(size[0]) :][:, : size[0]]
                view = np.minimum(ground[:, left : left + size[0]], 252) + grain
                container.mux(stream.encode(av.VideoFrame.from_ndarray(view, "rgb24")))
            container.mux(stream.encode())
        yield path


def share_in_checks(work):
    """The share of the time of `work` that goes to the rule for "ok" and to thermal tags."""
    spent = 0

    def timed(function):
        def wrapper(*args):
            nonlocal spent
            started = time.perf_counter()
            result = function(*args)
            spent += time.perf_counter() - started
            return result

        return wrapper

    with (
        mock.patch.object(StatusRule, "__call__", timed(StatusRule.__call__)),
        mock.patch.object(recordings, "is_thermal", timed(recordings.is_thermal)),
    ):
        seconds = seconds_of(work)
    return {"seconds": seconds, "share": round(spent / seconds, 4)}


def seconds_of(work):
    started = time.perf_counter()
    work()
    return round(time.perf_counter() - started, 3)


def checks(data):
    """The check for damage is libjpeg's and FFmpeg's own, and adds no work."""
    compact, smoke = Detector(), Detector("smoke")
    files = sorted((data / "flame" / "images").iterdir())[:PHOTOS]
    compact(files[0])
    with generated_video(data, (1920, 1080), STREAM_SECONDS, 0) as video:
        smoke(files[0])

        def watch(detector):
            """As a watch does: every frame is decoded, and the model gets those that it wants."""
            step = max(1, round(detector.predictor.min_interval * RATE))
            frames = (frame for frame in read_video(video) if frame.number % step == 0)
            return list(detector.stream().play(frames, keep_pixels=False))

        return {
            "4K JPEG, compact model": share_in_checks(lambda: list(map(compact, files))),
            "1080p stream, compact model": share_in_checks(lambda: watch(compact)),
            "1080p stream, smoke model": share_in_checks(lambda: watch(smoke)),
        }


def sampling(data):
    detector, results = Detector(), []
    with generated_video(data, (3840, 2160), FLIGHT_SECONDS, 0.1) as video:
        first = next(read_video(video))
        detector.candidates(first.pixels(first.size))
        return {
            "video_seconds": FLIGHT_SECONDS,
            "decoding_all": seconds_of(lambda: sum(1 for _ in read_video(video))),
            "sampled": seconds_of(lambda: results.extend(detector.scan(video, every_frame=False))),
            "frames": len(results),
            "searched": sum(result.status != "skipped" for result in results),
        }


def same_fires(data):
    """The labels of the fires that a flight report lists, with sampling and with every frame."""
    listed = {}
    with tempfile.TemporaryDirectory() as folder:
        for clip in sorted((data / "video" / "drone").iterdir()):
            for name, flags in (("sampled", []), ("every_frame", ["--every-frame"])):
                command(["detect", str(clip), "--geojson", f"{folder}/fires.geojson", *flags])
                features = json.loads(Path(folder, "fires.geojson").read_text())["features"]
                labels = sorted(feature["properties"]["label"] for feature in features)
                listed.setdefault(clip.name, {})[name] = labels
    return listed


CASES = {case.__name__: case for case in (checks, sampling, same_fires)}

if __name__ == "__main__":
    fill_record("media_speed", lambda name: CASES[name](Path(sys.argv[1])), sys.argv[2:], CASES)
