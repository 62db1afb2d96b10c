"""How well a camera's presets are told apart, on real tower sequences that are interleaved.

    python benchmarks/watch_views.py TOWER_CLIPS [--rounds 30]

One sequence of each real camera stands for one preset, eight at a time. Each picture is shifted by
up to 1.5% of its size, as a preset is never met exactly. In the `haze` run the contrast fades to a
fifth, and in `night_mode` the second half is grey, darker and noisy; both effects are synthetic.
A sequence's folder must be named CAMERA_DATE. Only a full run is recorded.
"""

import argparse
from collections import Counter
from itertools import combinations
from pathlib import Path

import cv2
import numpy as np
from records import fill_record

from mmfire.data.clips import load_clips
from mmfire.media.frames import Frame
from mmfire.media.images import read_image
from mmfire.monitor.settings import Rules
from mmfire.monitor.views import CameraViews, match, signature

PRESETS, ROUNDS, PRESET_ERROR = 8, 30, 0.015
CONDITIONS = "as_recorded", "haze", "night_mode"


def changed(rgb, condition, progress, rng):
    height, width = rgb.shape[:2]
    shift = np.c_[np.eye(2), rng.uniform(-PRESET_ERROR, PRESET_ERROR, 2) * (width, height)]
    rgb = cv2.warpAffine(rgb, shift, (width, height), borderMode=cv2.BORDER_REFLECT)
    if condition == "haze":
        return cv2.convertScaleAbs(rgb, alpha=1 - 0.8 * progress, beta=160 * progress)
    if condition == "night_mode" and progress > 0.5:
        grey = 0.25 * rgb[..., :1] + rng.normal(0, 4, (height, width, 1))
        return grey.clip(0, 255).astype(np.uint8).repeat(3, 2)
    return rgb


def read_presets(folder, rounds):
    cameras = {clip.files[0].parent.name.split("_20")[0]: clip for clip in load_clips([folder])}
    return [
        [
            read_image(clip.files[i], 384)
            for i in np.linspace(0, len(clip.files) - 1, rounds, dtype=int)
        ]
        for clip in cameras.values()
    ]


def measure(presets, condition):
    rng, rounds = np.random.default_rng(0), len(presets[0])
    pictures = [
        [
            signature(Frame.of(changed(rgb, condition, n / rounds, rng)))
            for n, rgb in enumerate(sequence)
        ]
        for sequence in presets
    ]
    counts = Counter(right=0, unrecognised=0, wrong=0, views=0)
    for first in range(0, len(pictures), PRESETS):
        views, owners = CameraViews(Rules()), {}
        for number, tour in enumerate(zip(*pictures[first : first + PRESETS], strict=True)):
            for preset, picture in enumerate(tour):
                view = views.recognise(picture).view
                if view is not views.unknown and owners.setdefault(view, preset) != preset:
                    counts["wrong"] += 1
                elif number:  # nothing can be recognised in the first round
                    counts["unrecognised" if view is views.unknown else "right"] += 1
        counts["views"] += len(views.known)
    same = [match(a.detail, b.detail).similarity for a, *_, b in pictures]
    other = [match(a[-1].detail, b[-1].detail).similarity for a, b in combinations(pictures, 2)]
    return {
        "presets": len(presets),
        **counts,
        "least_similarity_first_to_last": round(min(same), 3),
        "most_similarity_between_presets": round(max(other), 3),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path)
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    args = parser.parse_args()
    presets = read_presets(args.clips, args.rounds)
    if args.rounds == ROUNDS:
        fill_record("watch_views", lambda name: measure(presets, name), CONDITIONS, [])
    else:
        print({name: measure(presets, name) for name in CONDITIONS})
