"""The predictor of the tower model: what a picture shows, together with what has changed in it.

An appearance model finds flames and smoke in the picture itself. A change network finds smoke that
grows from the ground, from the differences to the pictures of the last twelve minutes. Either can
raise a score above 0.5. All scores are worked out as logits, in which 0 is the threshold.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from mmfire.boxes import clip, intersections, logit
from mmfire.errors import ModelError
from mmfire.inference.backend import Instances, require_finite
from mmfire.inference.openvino_backend import CompiledGraph, graph_from_bytes
from mmfire.inference.predictor import Prediction
from mmfire.inference.search import Search
from mmfire.media.frames import Frame
from mmfire.media.history import STRIDE, History, change_channels
from mmfire.media.images import shrink, shrunk_size
from mmfire.media.quality import QUALITY_SIDE, picture_kind
from mmfire.model_file import ModelFile
from mmfire.model_file.card import is_flame, is_smoke

CLASSES = ["fire", "smoke"]
# The names of the ONNX files that a model file holds as arrays of bytes, beside its weights.
CHANGE_GRAPH, APPEARANCE_GRAPH = "change_graph", "appearance_graph"

_FIRE, _SMOKE = range(2)
_VIDEO_STEP = 1.0  # seconds; the frames between two checks of a video repeat the last result
_QUIET = -2.0  # a lower logit of the change network says no more than this one
_EXTENT = 3.0  # a plume's box holds the cells that are less than this below the threshold
_HYSTERESIS = 1.5  # added for a plume that is reported already, so that it raises only one alarm
_LEAST_APPEARANCE = -0.9  # a smoke box that scores less adds nothing to the change network's logit
_LOWEST_REPORTED = -3.0
_EPS = 1e-4  # keeps the appearance model's logits within about 9 of zero
_FLICKER = 1.5  # of a change channel; about twelve grey levels
_DAYLIGHT = 70  # the mean grey level
_NOTHING = Instances(np.zeros((0, 4)), np.zeros(0), np.zeros(0, int))


@dataclass(frozen=True)
class TowerSettings:
    """`test_cfg` of the model's config. All but `decay` are logits."""

    change_threshold: float  # for the change network's accumulated logit
    decay: float  # the share of that logit which is carried over to the next minute
    single_frame_penalty: float  # for a box that the previous picture did not show
    unconfirmed_penalty: float  # for a box that the earlier pictures do not confirm
    colour_penalty: float  # for a flame without a warm colour, in daylight


@dataclass
class TowerState:
    """What the model remembers of one view."""

    history: History = field(default_factory=History)
    change: np.ndarray | None = None  # the accumulated logit of each cell
    changed: np.ndarray | None = None  # whether each pixel differs from any earlier picture
    appearance: Instances = _NOTHING  # of the last check, with logits
    reported: Instances = _NOTHING  # the last result
    checked: tuple[float, tuple[int, int]] | None = None  # the time and size of the last check


class TowerPredictor:
    """Judges a view from its first picture, and becomes surer as its history grows."""

    batch_size, min_interval = 1, 4.0

    def __init__(self, model: ModelFile, appearance: Search) -> None:
        self.card, self.appearance = model.card, appearance
        try:
            self.settings = TowerSettings(**model.card.config["test_cfg"])
            graph = graph_from_bytes(np.asarray(model.weights[CHANGE_GRAPH]).tobytes())
        except (KeyError, TypeError) as error:
            raise ModelError(f"the weights and the config do not fit: {error!r}") from error
        self.change_network = CompiledGraph(graph, "fp32")
        names = appearance.card.classes
        self.labels = np.array(
            [_FIRE if is_flame(n) else _SMOKE if is_smoke(n) else -1 for n in names]
        )

    def new_state(self) -> TowerState:
        """An empty history."""
        return TowerState()

    def prepare(self, frame: Frame) -> Frame:
        """Nothing can be done in advance, since the state decides which frames are checked."""
        return frame

    def predict(
        self, frames: Sequence[Frame], state: TowerState, thresholds: np.ndarray
    ) -> list[Prediction]:
        """The flames and smoke in the next frames of one view."""
        return [self._predict(frame, state) for frame in frames]

    def _predict(self, frame: Frame, state: TowerState) -> Prediction:
        if state.checked and frame.time is not None:
            time, size = state.checked
            if 0 < frame.time - time < 0.98 * _VIDEO_STEP and size == frame.size:
                return Prediction(state.reported)
        state.checked = frame.seconds, frame.size
        size = shrunk_size(*frame.size, self.card.frame_size)
        pixels = frame.pixels(size)
        if not frame.damaged:
            self._follow_change(pixels, frame.seconds, state)
        seen = self._appearance(frame)
        margins = seen.scores - self._penalties(seen, frame, pixels, state)
        found = seen._replace(scores=margins).rescaled(frame.size, size)
        if state.change is not None:
            plumes = self._plumes(state.change, seen.rescaled(frame.size, size), size)
            known = _touches(plumes, state.reported.rescaled(frame.size, size), 0.5)
            found = _joined(found, plumes._replace(scores=plumes.scores + _HYSTERESIS * known))
        found = found.select(found.scores > _LOWEST_REPORTED).rescaled(size, frame.size)
        found = found.select(np.argsort(-found.scores, kind="stable"))
        state.appearance = seen
        state.reported = found._replace(scores=1 / (1 + np.exp(-found.scores)))
        return Prediction(state.reported, pixels)

    def _follow_change(self, pixels: np.ndarray, time: float, state: TowerState) -> None:
        """Run the change network about once a minute, and accumulate its logits."""
        pictures = state.history.add(pixels, time)
        if pictures is None:  # it is too soon
            return
        current, earlier = pictures
        if not earlier:
            state.change = state.changed = None
            return
        channels = change_channels(current, earlier)
        # The mean with the mirrored picture evens out some of the network's chance errors.
        mirrored = self.change_network(channels[..., ::-1].copy())[0][:, ::-1]
        logits = require_finite(self.change_network(channels)[0] + mirrored) / 2
        if state.change is not None:  # smoke may have drifted into the next cell
            before = cv2.dilate(state.change, np.ones((3, 3), np.uint8)).clip(_QUIET)
            logits = logits + self.settings.decay * (before - _QUIET)
        state.change, state.changed = logits, np.abs(channels[3:]).max(axis=0) > _FLICKER

    def _appearance(self, frame: Frame) -> Instances:
        """The appearance model's flames and smoke, with logits that are 0 at its thresholds."""
        thresholds = self.appearance.card.class_thresholds
        found = self.appearance(frame, thresholds)
        logits = logit(found.scores, _EPS) - logit(thresholds, _EPS)[found.labels]
        labels = self.labels[found.labels]
        return Instances(found.boxes, logits, labels).select(labels >= 0)

    def _penalties(
        self, seen: Instances, frame: Frame, pixels: np.ndarray, state: TowerState
    ) -> np.ndarray:
        """How much to lower each box of the appearance model. One that is reported has none."""
        settings = self.settings
        penalties = settings.single_frame_penalty * ~_touches(seen, state.appearance, 0)
        if state.changed is not None:  # aircraft and cars are new and red too, but they move on
            penalties[seen.labels == _FIRE] *= 2
        boxes = seen.rescaled(frame.size, pixels.shape[1::-1]).boxes
        for index, (x1, y1, x2, y2) in enumerate(boxes.clip(0).astype(int)):
            inside = np.s_[y1 : y2 + 1, x1 : x2 + 1]
            is_fire = seen.labels[index] == _FIRE
            # Flames flicker or are new, and lamps are neither. `_plumes` confirms smoke.
            if state.changed is not None and not (is_fire and state.changed[inside].any()):
                penalties[index] += settings.unconfirmed_penalty
            if is_fire and _is_daylight(pixels, frame.size):
                red, blue = (pixels[inside][..., channel].astype(int) for channel in (0, 2))
                penalties[index] += (
                    settings.colour_penalty * ~((red > 120) & (red > blue + 30)).any()
                )
        return penalties * ~_touches(seen, state.reported, 0.5)

    def _plumes(self, change: np.ndarray, seen: Instances, size: tuple[int, int]) -> Instances:
        """Boxes round the cells where smoke grows. Cells that also look like smoke score higher."""
        support = np.zeros_like(change)
        for box, score, label in zip(*seen, strict=True):
            if label == _SMOKE:
                x1, y1, x2, y2 = (box.clip(0) / STRIDE).astype(int)
                cells = support[y1 : y2 + 1, x1 : x2 + 1]
                np.maximum(cells, score - _LEAST_APPEARANCE, out=cells)
        margins = change + support - self.settings.change_threshold
        count, groups, extents, _ = cv2.connectedComponentsWithStats(
            (margins > -_EXTENT).view("u1")
        )
        peaks = np.full(count, -np.inf)
        np.maximum.at(peaks, groups, margins)
        corners, sides = extents[1:, :2], extents[1:, 2:4]
        boxes = clip(STRIDE * np.hstack([corners, corners + sides]).astype(float), *size)
        return Instances(boxes, peaks[1:], np.full(count - 1, _SMOKE))


def _joined(seen: Instances, plumes: Instances) -> Instances:
    """One box for each plume. Where both models have one, the appearance model's outline is the
    better one if it is sure of it: the change network sees only the part that moves."""
    scores, touching = seen.scores.copy(), intersections(plumes.boxes, seen.boxes) > 0
    touching &= seen.labels == _SMOKE
    boxes, kept, used = seen.boxes.copy(), np.ones(len(plumes.scores), bool), set()
    for index in np.argsort(-plumes.scores):
        if touching[index].any():
            best = int(np.where(touching[index], seen.scores, -np.inf).argmax())
            if plumes.scores[index] >= 0 > seen.scores[best] and best not in used:
                boxes[best] = plumes.boxes[index]
            kept[index], scores[best] = False, max(scores[best], plumes.scores[index])
            used.add(best)
    both = zip(Instances(boxes, scores, seen.labels), plumes.select(kept), strict=True)
    return Instances(*map(np.concatenate, both))


def _is_daylight(pixels: np.ndarray, size: tuple[int, int]) -> bool:
    """At night and in grey pictures, flames may be white."""
    small = shrink(pixels, QUALITY_SIDE)
    return small.mean() > _DAYLIGHT and picture_kind(small, size) == "colour"


def _touches(found: Instances, earlier: Instances, least_score: float) -> np.ndarray:
    """Whether each box touches an earlier one of its class that has at least this score."""
    alike = (found.labels[:, None] == earlier.labels) & (earlier.scores >= least_score)
    return ((intersections(found.boxes, earlier.boxes) > 0) & alike).any(axis=1)


def with_appearance(tower: ModelFile, exported: bytes) -> ModelFile:
    """The tower model with another appearance model, given as the content of its ONNX file."""
    graph = np.frombuffer(bytearray(exported), np.uint8)
    return replace(tower, weights={**tower.weights, APPEARANCE_GRAPH: graph})
