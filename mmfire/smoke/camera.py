"""A trained smoke model, and the state that it keeps for each camera."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from mmfire.data.frames import Frame
from mmfire.errors import ModelError
from mmfire.smoke.evidence import Evidence, smoke_boxes
from mmfire.smoke.observer import Blind, Look, Observer
from mmfire.smoke.scorer import Scorer
from mmfire.smoke.settings import settings_by_pace


@dataclass(frozen=True)
class Verdict:
    status: Literal["ok", "warming_up", "unsupported"] = "warming_up"
    boxes: np.ndarray = field(default_factory=lambda: np.zeros((0, 4)))
    scores: np.ndarray = field(default_factory=lambda: np.zeros(0))
    reason: str | None = None


class SmokeModel:
    """A classifier for each pace that it was trained on. Each array's name starts with its pace."""

    def __init__(self, config: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
        every = settings_by_pace(config)
        self.settings = {pace: own for pace, own in every.items() if f"{pace}_level" in arrays}
        if not self.settings:
            raise ModelError("the smoke model has not been trained")
        try:
            self.levels = {pace: float(arrays[f"{pace}_level"]) for pace in self.settings}
            self.scorers = {
                pace: Scorer(own, {name.removeprefix(f"{pace}_"): arrays[name] for name in arrays})
                for pace, own in self.settings.items()
            }
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise ModelError(f"the weights and the config do not fit: {error!r}") from error


class Camera:
    """Takes the frames of one camera or clip, in order."""

    def __init__(self, model: SmokeModel) -> None:
        self.model, self.observer = model, Observer(model.settings)
        self.verdict = Verdict()
        self.evidence: Evidence

    def __call__(self, frame: Frame, threshold: float) -> Verdict:
        sight = self.observer(frame)
        if isinstance(sight, Look):
            verdict = self._judge(sight, threshold)
            self.verdict = replace(verdict, boxes=verdict.boxes * np.tile(frame.size, 2))
        elif isinstance(sight, Blind):
            self.verdict = Verdict("unsupported", reason=sight.reason)
        elif sight == "warming_up":
            self.verdict = Verdict()
        return self.verdict

    def _judge(self, look: Look, threshold: float) -> Verdict:
        if look.is_first:
            self.evidence = Evidence(look.settings, self.model.scorers[look.pace])
        evidence = self.evidence.add(look.blocks, look.features() if look.blocks.any() else {})
        if look.warming_up:
            return Verdict()
        level = self.model.levels[look.pace]
        return Verdict("ok", *smoke_boxes(evidence, level, threshold, look.settings.spread))
