"""Training the GMFOA-SVM smoke model, with one classifier for each frame-rate mode."""

import logging
import time
from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
from mmengine.config import Config

from mmfire import __version__
from mmfire.data.clips import Clip
from mmfire.data.splits import SceneSplit
from mmfire.errors import TrainingError
from mmfire.model_file import ModelCard, ModelFile
from mmfire.smoke.fitting import Recipe, fit
from mmfire.smoke.samples import Footage, read_footage
from mmfire.smoke.settings import settings_by_mode
from mmfire.training.data import clips_note
from mmfire.training.run import ClipTrainer

logger = logging.getLogger(__name__)

_FRAMES_PER_CLIP, _FRAMES_IN_ALL = 96, 6000  # sampled frames; this bounds the memory


class SmokeTrainer(ClipTrainer):
    """The steps of a run of the smoke model."""

    def fit(self) -> ModelFile:
        """Return the SVM smoke model, fitted to the training clips, with its thresholds."""
        if self.cfg.get("device") not in (None, "cpu"):
            raise TrainingError("the smoke model trains on the CPU; leave out --device")
        fitter = SmokeFitter(self.cfg, self.clips)
        for clip in self.test_clips:  # a bad clip should stop the run before it has cost anything
            read_footage(clip, fitter.settings)
        return fitter.fit(self.train_clips, self.split)


class SmokeFitter:
    """Fits smoke models on subsets of `clips`. Each clip is read once, for any number of folds."""

    def __init__(self, cfg: Config, clips: Sequence[Clip]) -> None:
        self.cfg, self.clips = cfg, clips
        self.config = cfg.to_dict()["model"]
        self.settings = settings_by_mode(self.config)
        self.recipe = Recipe.from_config(cfg.to_dict()["train_cfg"])
        self._footage: dict[Clip, list[Footage]] = {}

    def fit(self, clips: Sequence[Clip], split: SceneSplit) -> ModelFile:
        """Return a model with a classifier for each frame-rate mode that has enough footage."""
        started, seed = time.monotonic(), self.cfg.randomness.seed
        by_mode: dict[str, list[Footage]] = {}
        for clip in clips:
            for footage in self.read(clip):
                by_mode.setdefault(footage.mode, []).append(footage)
        arrays: dict[str, np.ndarray] = {}
        validation, problems = {}, {}
        for mode, group in by_mode.items():
            optimiser = self.recipe.tuning.optimiser
            logger.info("Tuning on %d %s clips, with %s", len(group), mode, optimiser)
            try:
                fitted, validation[mode] = fit(group, self.settings[mode], self.recipe, seed)
                arrays |= {f"{mode}_{name}": array for name, array in fitted.items()}
            except TrainingError as error:
                problems[mode] = f"among the {mode} clips, {error}"
        if not validation:
            raise TrainingError("; ".join(problems.values()) or "nothing can be seen in any clip")
        for mode, problem in problems.items():
            logger.warning("The model will refuse %s clips: %s", mode, problem)
        note = {
            **clips_note(self.cfg.data, clips, split),
            "recipe": asdict(self.recipe),
            "validation": validation,
            "seed": seed,
            "seconds": round(time.monotonic() - started, 1),
            "mmfire": __version__,
        }
        card = ModelCard(self.config, ["smoke"], self.settings["video"].frame_size, training=note)
        return ModelFile(card, arrays)

    def read(self, clip: Clip) -> list[Footage]:
        """Return the sampled frames of a clip, and of its augmented copies."""
        if clip not in self._footage:
            logger.info("Reading %s", clip.name)
            frames = min(_FRAMES_PER_CLIP, _FRAMES_IN_ALL // len(self.clips))
            variants = self.recipe.disturb, self.recipe.distant
            self._footage[clip] = read_footage(clip, self.settings, frames, *variants)
            if not self._footage[clip]:
                logger.warning("%s is left out, because it is too dark or blank.", clip.name)
        return self._footage[clip]
