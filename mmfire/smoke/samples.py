"""From labelled clips, and augmented copies of them, to the blocks that the SVM learns from."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, islice, pairwise
from typing import NamedTuple

import cv2
import numpy as np

from mmfire.data.clips import Clip
from mmfire.errors import DataError
from mmfire.media.frames import Frame, Size
from mmfire.media.images import block_means, resized
from mmfire.smoke.features import Features, count, join, take
from mmfire.smoke.observer import Observer, SampledFrame, Unusable
from mmfire.smoke.predictor import Scorer
from mmfire.smoke.settings import SmokeSettings

UNKNOWN, CLEAR, SMOKE = -1, 0, 1
_SHAKE_AND_JUMP = (1.2, 1.0), (0.0, 1.5)
_VARIED_FRAMES = 90
_MOVING_SHARE, _FLAME_SHARE = 0.25, 0.1
_POOL = 1500  # the most blocks of one class that are kept from one scene

_SECONDS_BETWEEN_JUMPS = 1.5
_FAINTNESS, _SLOWNESS = 0.35, 3
_SLOWED_FRAMES = 45


@dataclass(frozen=True)
class TrainingFrame:
    """What training keeps of one sampled frame."""

    blocks: np.ndarray
    features: Features
    labels: np.ndarray  # UNKNOWN, CLEAR or SMOKE for each block that is classified
    has_smoke: bool


@dataclass(frozen=True)
class Footage:
    """What training keeps of one clip in one frame-rate mode.

    A burst is a run of frames that is long enough for the smoothed scores to build up.
    """

    clip: Clip
    mode: str
    bursts: list[list[TrainingFrame]]


def read_footage(
    clip: Clip,
    settings: Mapping[str, SmokeSettings],
    frame_count: int = 1,
    disturb: bool = False,
    distant: bool = False,
) -> list[Footage]:
    """Keep about `frame_count` frames with smoke and as many without, from all over the clip.

    There is one `Footage` for each frame-rate mode in the clip. `disturb` adds frames with shake
    and exposure jumps, and `distant` adds frames that are fainter and slower.
    """
    footage = []
    for mode, bursts in _bursts(clip, clip.frames(), settings, frame_count, whole=True).items():
        start = _start(clip, settings[mode]) if disturb or distant else []
        variants = []
        if disturb:
            variants += [
                (shaken_frames(start, *how, len(clip.name)), frame_count // 6)
                for how in _SHAKE_AND_JUMP
            ]
        if distant:
            variants += [
                (change(start), frame_count // 3) for change in (fainter_frames, slower_frames)
            ]
        for frames, wanted in variants:
            bursts += _bursts(clip, frames, {mode: settings[mode]}, wanted, False).get(mode, [])
        footage.append(Footage(clip, mode, bursts))
    return footage


def _start(clip: Clip, settings: SmokeSettings) -> list[Frame]:
    """Decoded and shrunk once, for all the variants."""
    return [
        replace(frame, pixels=partial(resized, frame.pixels(settings.working_size(frame.size))))
        for frame in islice(clip.frames(), _VARIED_FRAMES)
    ]


def _bursts(
    clip: Clip,
    frames: Iterable[Frame],
    settings: Mapping[str, SmokeSettings],
    frame_count: int,
    whole: bool,
) -> dict[str, list[list[TrainingFrame]]]:
    observer, rng = Observer(settings), np.random.default_rng(0)
    reservoirs: dict[tuple[str, bool], _Reservoir] = {}  # so that brief smoke is not passed over
    seen, only_warmed_up = 0, True
    for frame in frames:
        observation, seen = observer(frame), seen + 1
        only_warmed_up &= (
            observation.warming_up
            if isinstance(observation, SampledFrame)
            else not isinstance(observation, Unusable)
        )
        if isinstance(observation, SampledFrame):
            smoke = clip.has_smoke(frame.number)
            reservoir = reservoirs.setdefault(
                (observation.mode, smoke), _Reservoir(observation.settings, frame_count, rng)
            )
            if (burst := reservoir.place_for(observation)) is not None:
                labels = _labels(clip, frame, observation)[observation.blocks]
                burst.append(
                    TrainingFrame(observation.blocks, observation.features(), labels, smoke)
                )
    if only_warmed_up and whole:
        raise DataError(
            f"{clip.name} is too short: all of its {seen} frames are needed for warming up"
        )
    bursts: dict[str, list[list[TrainingFrame]]] = {}
    for (mode, _), reservoir in reservoirs.items():
        bursts.setdefault(mode, []).extend(reservoir.bursts)
    return bursts


class _Reservoir:
    """A uniform random choice of bursts from a clip of unknown length."""

    def __init__(self, settings: SmokeSettings, frame_count: int, rng: np.random.Generator) -> None:
        self.length = 2 * settings.persistence - 1
        self.room, self.rng = max(1, frame_count // self.length), rng
        self.bursts: list[list[TrainingFrame]] = []
        self.current: list[TrainingFrame] | None = None
        self.started, self.left = 0, 0

    def place_for(self, sampled: SampledFrame) -> list[TrainingFrame] | None:
        if not self.left or sampled.is_first:
            self.started, self.left, self.current = self.started + 1, self.length, []
            if len(self.bursts) < self.room:
                self.bursts.append(self.current)
            elif (replaced := int(self.rng.integers(self.started))) < self.room:
                self.bursts[replaced] = self.current
            else:
                self.current = None
        self.left -= 1
        return self.current


def flame_pixels(rgb: np.ndarray) -> np.ndarray:
    """(H, W): which pixels of an RGB image are bright and red."""
    light, red, _ = cv2.split(cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb))
    return (red > 153) & (light > 110)


def _labels(clip: Clip, frame: Frame, sampled: SampledFrame) -> np.ndarray:
    """(rows, columns): SMOKE for blocks that move inside the smoke's box and are not flames.

    The other blocks of a frame with smoke are UNKNOWN, because the boxes are rough.
    """
    if not clip.has_smoke(frame.number):
        return np.full(sampled.blocks.shape, CLEAR)
    flames = block_means(flame_pixels(sampled.rgb).astype(np.float32), sampled.settings.block)
    smoke = (sampled.moving >= _MOVING_SHARE) & (flames < _FLAME_SHARE)
    if (box := clip.box_at(frame.number)) is not None:
        rows, columns = smoke.shape
        left, top, right, bottom = box / np.tile(frame.size, 2) * [columns, rows, columns, rows]
        y, x = np.indices(smoke.shape) + 0.5
        smoke &= (x >= left - 0.25) & (x <= right + 0.25) & (y >= top - 0.25) & (y <= bottom + 0.25)
    return np.where(smoke, SMOKE, UNKNOWN)


@dataclass(frozen=True)
class Mining:
    """Hard example mining: the blocks are drawn again, guided by the margins of a first SVM."""

    hard_share: float = 0.5  # share of smoke-free blocks drawn from the highest-scoring tenth
    sure_share: float = 0.4  # share of the blocks in smoke boxes to use; boxes hold trees too


class Example(NamedTuple):
    """A block, by its place in the pools."""

    scene: str
    is_smoke: bool
    row: int


@dataclass(frozen=True)
class Pools:
    """Shuffled blocks, by scene and by whether they are smoke."""

    blocks: dict[tuple[str, bool], Features]

    def scenes(self, smoke: bool) -> set[str]:
        """The scenes that have blocks of this class."""
        return {scene for scene, is_smoke in self.blocks if is_smoke == smoke}

    def of_scenes(self, scenes: set[str]) -> "Pools":
        """The pools of these scenes only."""
        return Pools({key: pool for key, pool in self.blocks.items() if key[0] in scenes})

    def draw(
        self, total: int, seed: int, mining: tuple[Mining, Scorer] | None = None
    ) -> list[Example]:
        """About `total` blocks: half of each class, and equally many from each scene."""
        rng, examples = np.random.default_rng(seed), []
        for (scene, smoke), pool in self.blocks.items():
            quota = max(1, total // (2 * len(self.scenes(smoke))))
            order = np.arange(count(pool))
            if mining:
                order = _preferred(mining[0], mining[1](pool), smoke, quota, rng)
            examples += [Example(scene, smoke, row) for row in order[:quota].tolist()]
        return examples

    def features(self, examples: Iterable[Example]) -> Features:
        """The features of these blocks, in order."""
        runs = groupby(examples, lambda example: (example.scene, example.is_smoke))
        return join([take(self.blocks[key], np.array([e.row for e in run])) for key, run in runs])


def example_pools(footage: Sequence[Footage], seed: int) -> Pools:
    """Collect the labelled blocks of the footage by scene and class."""
    by_scene: dict[str, list[TrainingFrame]] = defaultdict(list)
    for item in footage:
        by_scene[item.clip.scene] += [frame for burst in item.bursts for frame in burst]
    rng, pools = np.random.default_rng(seed), {}
    for scene, frames in sorted(by_scene.items()):
        labels = np.concatenate([frame.labels for frame in frames])
        features = join([frame.features for frame in frames])
        for smoke, label in ((True, SMOKE), (False, CLEAR)):
            if len(rows := np.flatnonzero(labels == label)):
                pools[scene, smoke] = take(features, rng.permutation(rows)[:_POOL])
    return Pools(pools)


def _preferred(
    mining: Mining, margins: np.ndarray, smoke: bool, quota: int, rng: np.random.Generator
) -> np.ndarray:
    smokiest = np.argsort(-margins)
    if smoke:
        return rng.permutation(smokiest[: max(quota, round(mining.sure_share * len(margins)))])
    hard = rng.permutation(smokiest[: len(margins) // 10 + 1])[: round(mining.hard_share * quota)]
    return np.concatenate([hard, np.setdiff1d(np.arange(len(margins)), hard)])


def shaken_frames(frames: Sequence[Frame], shake: float, jump: float, seed: int) -> Iterator[Frame]:
    """The frames with random shifts and jumps of exposure.

    `shake` is the standard deviation in working pixels, and `jump` the largest exposure factor.
    """
    rng, gain, next_jump = np.random.default_rng(seed), 1.0, 0.0
    for frame in frames:
        if (frame.time or frame.number) >= next_jump:
            gain = jump ** rng.uniform(-1, 0.5)
            next_jump = (frame.time or frame.number) + rng.exponential(_SECONDS_BETWEEN_JUMPS)
        yield replace(frame, pixels=partial(_moved, frame, rng.normal(0, shake, 2), gain))


def fainter_frames(frames: Sequence[Frame]) -> Iterator[Frame]:
    """The frames with less contrast in whatever has changed since the first one."""
    for frame in frames:
        yield replace(frame, pixels=partial(_blended, frames[0], frame, _FAINTNESS))


def slower_frames(frames: Sequence[Frame]) -> Iterator[Frame]:
    """The first frames at a third of their speed, with blended frames between them."""
    for before, after in pairwise(frames[:_SLOWED_FRAMES]):
        for share in np.arange(1, _SLOWNESS + 1) / _SLOWNESS:
            time = None
            if before.time is not None and after.time is not None:
                time = _SLOWNESS * (before.time + share * (after.time - before.time))
            yield replace(after, time=time, pixels=partial(_blended, before, after, share))


def _moved(frame: Frame, shift: np.ndarray, gain: float, size: Size) -> np.ndarray:
    move = np.column_stack([np.eye(2), shift])
    rgb = cv2.warpAffine(frame.pixels(size), move, size, borderMode=cv2.BORDER_REFLECT)
    return cv2.convertScaleAbs(rgb, alpha=gain)


def _blended(first: Frame, second: Frame, share: float, size: Size) -> np.ndarray:
    return cv2.addWeighted(first.pixels(size), 1 - share, second.pixels(size), share, 0)
