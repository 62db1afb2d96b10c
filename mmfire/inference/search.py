"""The predictor for networks: a frame's levels and tiles go in, and one list of boxes comes out.

`tiling` plans the levels, cuts and packs the tiles, and merges their boxes. `scene` adds the work
of a model's scene detector.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mmfire.boxes import clip, sides
from mmfire.errors import MmfireError
from mmfire.inference.backend import Backend, Instances, ProposalNetwork, final_test_cfg
from mmfire.inference.predictor import Prediction
from mmfire.inference.scene import SceneSettings, combine, whole_view
from mmfire.inference.tiling import PackedTiles, Tiler, merge_views, plan_levels, with_odds
from mmfire.media.frames import Frame, Size
from mmfire.media.images import resized
from mmfire.model_file import ModelCard, Scales
from mmfire.model_file.card import is_smoke

MODES = ("quick", "exhaustive", "shrink")
_PROPOSAL_THRESHOLD = 0.8
_SMALLEST_FOR_PROPOSALS = 32  # pixels


@dataclass(frozen=True)
class PreparedFrame:
    """All of a frame's search that needs no detection, and so can be done in advance."""

    size: Size
    overviews: list[PackedTiles]  # the levels that are shown whole
    finer: list[tuple[Tiler, np.ndarray | None]]  # with the cells that the proposal network marks
    finest: np.ndarray  # the pixels of the finest level, for close-ups
    scene: np.ndarray | None  # the whole frame as a scene detector sees it

    def tiles(self, known: np.ndarray) -> list[PackedTiles]:
        """The tiles of the finer levels. None is cut for what lies at the (N, 4) `known` boxes."""
        packed = []
        for tiler, marks in self.finer:
            boxes = known * np.tile(np.divide(tiler.level.size, self.size), 2)
            packed += tiler.everywhere() if marks is None else tiler.at(marks, boxes)
        return packed


class Search:
    """Finds objects of any size in a frame of any size. It remembers nothing between frames.

    The mode "quick" shows the finer levels only where a proposal network sees something that the
    overview has not found. "exhaustive" shows all of them, and "shrink" shows one view at the
    model's frame size.
    """

    min_interval = 0.5

    def __init__(self, backend: Backend, card: ModelCard, mode: str = "quick") -> None:
        if mode not in MODES:
            raise MmfireError(f"the search {mode!r} is not one of {', '.join(MODES)}")
        self.backend, self.card = backend, card
        self.scales = Scales() if mode == "shrink" else card.scales
        self.scene_settings = (
            SceneSettings(**final_test_cfg(card.config)["scene"]) if backend.scene else None
        )
        self.is_plume = np.array([is_smoke(name) for name in card.classes])
        # A model without a proposal network borrows the bundled one, which knows only flames.
        self.uses_proposals = mode == "quick" and bool(backend.proposal_network or card.flames_only)

    @property
    def batch_size(self) -> int:
        """The number of pictures that the backend runs at once."""
        return self.backend.batch_size

    def __call__(self, frame: Frame, thresholds: float | np.ndarray = 0) -> Instances:
        """The boxes of one frame, best first."""
        return self.predict([self.prepare(frame)], None, thresholds)[0].instances

    def new_state(self) -> None:
        """There is no state."""

    def prepare(self, frame: Frame) -> PreparedFrame:
        """Resize the frame to each level, and run the proposal network."""
        frame_size = self.card.frame_size
        levels, overviews, finer = plan_levels(frame.size, frame_size, self.scales), [], []
        finest = source = frame.pixels(levels[0].size)
        for level in levels:
            pixels = source = resized(source, level.size)
            if not level.is_tiled:
                overviews.append(PackedTiles.whole(pixels, level))
                continue
            half, marks = _halved(pixels), None
            if self.uses_proposals and min(level.size) >= _SMALLEST_FOR_PROPOSALS:
                marks = self._proposal_network()(half) >= _PROPOSAL_THRESHOLD
            finer.append((Tiler(pixels, level), marks))
            if max(half.shape[:2]) >= frame_size:
                source = half  # shrinking by an odd factor is slow, so start it from less
        settings = self.scene_settings
        scene = whole_view(overviews[0].pixels, settings.patches) if settings else None
        return PreparedFrame(frame.size, overviews, finer, finest, scene)

    def predict(
        self, frames: Sequence[PreparedFrame], state: None, thresholds: float | np.ndarray
    ) -> list[Prediction]:
        """Each frame's boxes. `thresholds` is one number, or has one for each class."""
        found = self._with_scene(frames, self.proposals(frames, thresholds))
        overviews = (frame.overviews[-1].pixels for frame in frames)
        return list(map(Prediction, found, overviews))

    def proposals(
        self, frames: Sequence[PreparedFrame], thresholds: float | np.ndarray = 0
    ) -> list[Instances]:
        """Each frame's boxes without the scene detector.

        No tile is cut for a box of the overview that reaches both `thresholds` and the card's.
        """
        coarse = self._find([frame.overviews for frame in frames])
        first = list(map(_in_frame, frames, coarse))
        least = np.maximum(thresholds, self.card.class_thresholds)
        known = (found.boxes[found.scores >= least[found.labels]] for found in first)
        fine = self._find(list(map(PreparedFrame.tiles, frames, known)))
        return [
            _in_frame(frame, overviews + tiles) if tiles else found
            for frame, overviews, found, tiles in zip(frames, coarse, first, fine, strict=True)
        ]

    def _proposal_network(self) -> ProposalNetwork:
        if self.backend.proposal_network:
            return self.backend.proposal_network
        from mmfire.inference.openvino_backend import bundled_proposal_network

        return bundled_proposal_network()

    def _with_scene(
        self, frames: Sequence[PreparedFrame], proposals: list[Instances]
    ) -> list[Instances]:
        scene, settings = self.backend.scene, self.scene_settings
        if not (scene and settings):
            return proposals
        views, results = [frame.scene for frame in frames if frame.scene is not None], []
        for frame, view, small, large in zip(
            frames, views, proposals, scene.find(views), strict=True
        ):
            pixels, size = frame.finest, frame.finest.shape[1::-1]
            small, large = small.rescaled(frame.size, size), large.rescaled(view.shape[1::-1], size)
            found = combine(small, large, self.is_plume, pixels, scene, settings)
            results.append(found.rescaled(size, frame.size))
        return results

    def _find(self, by_frame: list[list[PackedTiles]]) -> list[list[tuple[PackedTiles, Instances]]]:
        """The pictures of several frames share batches."""
        pictures = [packed.pixels for of_frame in by_frame for packed in of_frame]
        order = sorted(range(len(pictures)), key=lambda index: pictures[index].shape)
        found: dict[int, Instances] = {}
        for first in range(0, len(order), self.batch_size):
            batch = order[first : first + self.batch_size]
            found |= zip(batch, self.backend.find([pictures[i] for i in batch]), strict=True)
        results = (found[index] for index in range(len(pictures)))
        return [[(packed, next(results)) for packed in of_frame] for of_frame in by_frame]


def _halved(pixels: np.ndarray) -> np.ndarray:
    height, width = (max(1, side // 2) for side in pixels.shape[:2])
    return resized(pixels[: 2 * height, : 2 * width], (width, height))


def _in_frame(frame: PreparedFrame, results: list[tuple[PackedTiles, Instances]]) -> Instances:
    """Move the boxes of all views into the frame's pixels, and merge them."""
    views: list[tuple[np.ndarray, ...]] = []
    for packed, (boxes, scores, labels) in results:
        level, centres = packed.level, (boxes[:, :2] + boxes[:, 2:]) / 2
        length = sides(boxes).max(axis=1)
        in_range = (length >= level.shortest) & (length <= level.longest)
        scores = with_odds(scores, level.odds)
        scale = np.tile(np.divide(frame.size, level.size), 2)
        for tile in packed.tiles:
            kept = in_range & ((centres >= tile.core[:2]) & (centres <= tile.core[2:])).all(axis=1)
            moved = clip((boxes[kept] + np.tile(tile.shift, 2)) * scale, *frame.size)
            view = np.full(kept.sum(), len(views))
            views.append((moved, scores[kept].astype(float), labels[kept], view))
    boxes, scores, labels, numbers = map(np.concatenate, zip(*views, strict=True))
    return merge_views(Instances(boxes, scores, labels), numbers)
