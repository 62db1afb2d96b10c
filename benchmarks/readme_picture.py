"""The README's picture: the default model at work on generated scenes.

    python benchmarks/readme_picture.py

The terms of the real data sets do not allow their pictures in this repository. The model was
trained on real photos and misses many generated plumes, so the picture shows the first two scenes
in which it finds both fire and smoke.
"""

from itertools import islice

import numpy as np
from records import ROOT

from mmfire import Detector
from mmfire.data.synthetic import Plume, draw_scene
from mmfire.inference.drawing import draw
from mmfire.media.images import write_image

SIZE, SEEDS = (450, 300), range(20)


def scenes_with_both(detector):
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        forest, _ = draw_scene(SIZE, 3, rng)
        pixels = Plume(SIZE, rng, opacity=(0.7, 1)).over(forest, seconds=8)
        found = detector(pixels)
        labels = {detection.label for detection in found}
        print(f"Scene {seed}: {', '.join(sorted(labels)) or 'nothing'}")
        if labels == {"fire", "smoke"}:
            yield draw(pixels, found, caption="Synthetic scene")


if __name__ == "__main__":
    left, right = islice(scenes_with_both(Detector()), 2)
    gap = np.full((SIZE[1], 6, 3), 255, np.uint8)
    write_image(ROOT / "docs" / "detections.jpg", np.hstack([left, gap, right]))
