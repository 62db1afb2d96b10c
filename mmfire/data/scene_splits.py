"""Dividing clips by scene, so that no view is both learnt and scored."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mmfire.data.clips import Clip
from mmfire.errors import DataError

FEWEST_SCENES = 2  # of each class: tuning learns from one and validates on another


@dataclass(frozen=True)
class SceneSplit:
    """Fold number `fold` of `folds` is kept for testing; with `fold` None, nothing is."""

    seed: int = 0
    folds: int = 5
    fold: int | None = 0

    def __post_init__(self) -> None:
        if self.folds < 2 or not 0 <= (self.fold or 0) < self.folds:
            raise DataError("a split needs at least 2 folds, and `fold` counts them from 0")

    def apply(self, clips: Sequence[Clip]) -> tuple[list[Clip], list[Clip]]:
        """The training and the test clips. If no scene can be spared, all are for training."""
        if problem := too_little(clips):
            raise DataError(problem)
        fold_of = deal_scenes(clips, self.folds, self.seed)
        train = [clip for clip in clips if fold_of[clip.scene] != self.fold]
        test = [clip for clip in clips if fold_of[clip.scene] == self.fold]
        return (list(clips), []) if too_little(train) else (train, test)


def too_little(clips: Sequence[Clip]) -> str | None:
    """Why these clips cannot be trained on, if they cannot."""
    scenes = {
        "with smoke": {clip.scene for clip in clips if clip.onset is not None},
        "without smoke": {clip.scene for clip in clips if clip.onset != 0},
    }
    for kind, own in scenes.items():
        if not own:
            return f"the data has one class only: there is no clip {kind}"
    for kind, own in scenes.items():
        if len(own) < FEWEST_SCENES:
            return (
                f"all the footage {kind} is of one scene ({min(own)}); tuning validates on scenes "
                f"that it did not learn from, so it needs {FEWEST_SCENES} of each class"
            )
    return None


def deal_scenes(clips: Sequence[Clip], folds: int, seed: int) -> dict[str, int]:
    """A fold for each scene. Scenes of one kind are dealt in turn, so each fold gets some."""
    smoky = {clip.scene for clip in clips if clip.onset is not None}
    slow = {clip.scene for clip in clips if clip.is_slow}
    shuffled = np.random.default_rng(seed).permutation(sorted({clip.scene for clip in clips}))
    ordered = sorted(shuffled.tolist(), key=lambda scene: (scene not in smoky, scene in slow))
    return {scene: place % folds for place, scene in enumerate(ordered)}
