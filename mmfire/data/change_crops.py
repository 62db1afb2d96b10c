"""Training crops for the change network: one place in a picture and in its earlier pictures.

Real fires are few, so generated plumes are also pasted into smoke-free sequences, as are generated
shadows, clouds and vehicles, which the network must ignore.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from mmfire.data.clips import Clip
from mmfire.errors import DataError
from mmfire.media.history import MINUTE, STRIDE, History, TonedPicture, change_channels, lagged
from mmfire.media.images import block_means, shrunk_size

CLEAR, SMOKE, IGNORED, SOMEWHERE = range(4)  # the labels of cells; some SOMEWHERE cell has smoke
_VISIBLE = 4  # grey levels

_MOST_FRAMES = 120  # of one clip
_VIDEO_FRAMES, _VIDEO_SIZE = 14, 480
_REAL_SHARE, _PASTED_SHARE, _NUISANCE_SHARE = 0.2, 0.28, 0.16  # the other crops are plain negatives


@dataclass(frozen=True, eq=False)
class FrameSequence:
    """Aligned pictures of one view, with their times in seconds."""

    pictures: list[TonedPicture]
    times: np.ndarray
    onset: int  # the index of the first picture with smoke, or the number of pictures
    boxes: list[np.ndarray | None]  # for each picture, a box in which any smoke lies
    is_slow: bool

    @cached_property
    def activity(self) -> np.ndarray:
        """(smoke-free pictures, rows, columns): how much each cell has changed in a minute."""
        cells = [
            block_means(picture.pixels, STRIDE).astype(np.float32).mean(axis=2)
            for picture in self.pictures[: self.onset]
        ]
        changes = [new - old for old, new in pairwise([cells[1], *cells])]
        return np.array([np.abs(change - cv2.blur(change, (7, 7))) for change in changes])

    @cached_property
    def ground(self) -> np.ndarray:
        """(rows, columns) weights for the sources of pasted plumes: most just below the skyline."""
        ends = (self.pictures[index].pixels[..., 1].astype("f") for index in (0, self.onset - 1))
        first, last = (grey - cv2.blur(grey, (5, 5)) for grey in ends)
        # Fine detail that lasts is ground; that of clouds and of noise does not last.
        lasting = block_means((first * last).clip(-4, 4), STRIDE) > 0.5
        lasting[: len(lasting) // 8] = False  # a burnt-in clock
        wide = cv2.blur(lasting.astype("f"), (9, 1)) > 0.6  # not a mast
        depth = np.maximum.accumulate(wide).cumsum(axis=0)
        return (depth > 0) * (0.1 + np.exp(-depth / 8)) + 1e-6


def read_sequence(clip: Clip, frame_size: int) -> FrameSequence:
    """A clip's pictures, at most `frame_size` pixels long. A few frames of a smoke-free video
    stand for pictures that are a minute apart: they show wind, water, traffic and clouds."""
    history, numbers, scale = History(), [], 1.0
    pictures: list[TonedPicture] = []
    times: list[float] = []
    if clip.is_slow:
        first, step = (
            max(0, (clip.onset or 0) - round(_MOST_FRAMES / 2 * max(1, MINUTE / clip.gap))),
            1,
        )
    else:
        first, step, frame_size = 0, max(1, round(0.6 / clip.gap)), min(frame_size, _VIDEO_SIZE)
    for frame in clip.frames():
        if frame.number < first or (frame.number - first) % step:
            continue
        size = shrunk_size(*frame.size, frame_size)
        time = frame.seconds if clip.is_slow else MINUTE * len(times)
        if not (added := history.add(frame.pixels(size), time)):
            continue
        picture = added[0]
        if pictures and picture.pixels.shape != pictures[0].pixels.shape:
            break
        pictures.append(picture)
        times.append(time)
        numbers.append(frame.number)
        scale = size[0] / frame.size[0]
        if len(pictures) == (_MOST_FRAMES if clip.is_slow else _VIDEO_FRAMES):
            break
    boxes = [None if (box := clip.box_at(number)) is None else box * scale for number in numbers]
    onset = sum(not clip.has_smoke(number) for number in numbers)
    return FrameSequence(pictures, np.array(times), onset, boxes, clip.is_slow)


class Window(NamedTuple):
    """A square of one picture and of its earlier ones, the newest first."""

    pixels: np.ndarray  # (pictures, side, side, 3) float32
    tones: list[np.ndarray]
    ages: np.ndarray  # minutes


def _turbulence(side: int, grain: float, rng: np.random.Generator) -> np.ndarray:
    """(side, side) noise of about unit variance, with billows of `grain` pixels and of less."""
    layers = (
        weight * cv2.resize(_white(side / size, rng), (side, side), interpolation=cv2.INTER_CUBIC)
        for size, weight in ((grain, 0.9), (max(1.5, grain / 2.5), 0.5))
    )
    return sum(layers, np.zeros((side, side), np.float32))


def _white(cells: float, rng: np.random.Generator) -> np.ndarray:
    return rng.standard_normal((int(cells) + 2,) * 2, np.float32)


def _offsets(side: int, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far each pixel lies to the right of the point, and above it."""
    steps = np.arange(side, dtype=np.float32)
    return (steps - np.float32(point[0]))[None], (np.float32(point[1]) - steps)[:, None]


def _blend(pixels: np.ndarray, colour: np.ndarray, alpha: np.ndarray) -> None:
    pixels += alpha[..., None] * (colour.astype(np.float32) - pixels)


def paste_plume(window: Window, source: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Paste a plume that grows from `source`, and return the labels of the cells."""
    side = window.pixels.shape[1]
    age = rng.uniform(1.2, 5) if rng.random() < 0.65 else rng.uniform(5, 30)  # minutes
    length = np.exp(rng.uniform(np.log(7), np.log(45 if age < 5 else 110)))
    lean, bend = rng.uniform(-1.35, 1.35), rng.uniform(-0.3, 0.3)
    spread, foot = rng.uniform(0.12, 0.45), rng.uniform(0.8, 2) + 0.03 * length
    density, growth = np.exp(rng.uniform(np.log(0.25), np.log(2.5))), rng.uniform(0.4, 0.9)
    x, y = source.astype(int)
    behind = window.pixels[0, max(0, y - 8) : y + 1, max(0, x - 4) : x + 5].mean(axis=(0, 1))
    contrast = np.exp(rng.uniform(np.log(16), np.log(120)))
    if rng.random() < 0.15 or behind.mean() > 215:
        colour = behind - 0.7 * contrast * rng.uniform((0.6, 0.9, 1), (1, 1, 1.3))
    else:
        colour = (
            behind
            + contrast * rng.uniform(0.8, 1.2, 3)
            + rng.uniform(0, 0.5) * (behind.mean() - behind)
        )
    right, up = _offsets(side, source)
    ridge = (up > rng.uniform(0, 0.3) * length + 0.2 * rng.normal() * right) | (rng.random() < 0.7)
    noise = cv2.blur(cv2.blur(window.pixels[0] - window.pixels[1], (3, 3))[..., 1] ** 2, (15, 15))
    before, alphas = window.pixels[0].copy(), {}
    for pixels, ago in zip(window.pixels, window.ages, strict=True):
        if ago >= age:
            continue
        if ago not in alphas:
            reach = length * (1 - ago / age) ** growth * rng.uniform(0.9, 1.1)
            angle = lean + rng.normal(0, 0.12)
            along = (
                right * np.float32(np.sin(angle)) + up * np.float32(np.cos(angle))
            ) / np.float32(reach)
            aside = right * np.float32(np.cos(angle)) - up * np.float32(np.sin(angle))
            radius = np.float32(foot) + np.float32(spread * reach) * along.clip(0)
            billows = _turbulence(side, 2 + reach / 5, rng)
            body = (
                1.1 - np.abs(aside - np.float32(bend * reach) * along**2) / radius + 0.4 * billows
            )
            ends = (along * np.float32(reach / foot) + 1).clip(0, 1) * (2.5 * (1.15 - along)).clip(
                0, 1
            )
            thickness = body.clip(0) * ends * ridge * np.float32(density * rng.uniform(0.7, 1.3))
            alphas[ago] = cv2.GaussianBlur(1 - np.exp(-thickness), (3, 3), 0.7)
        _blend(pixels, colour.clip(0, 255), alphas[ago])
    visible = np.abs(window.pixels[0] - before).mean(axis=2)
    least = np.maximum(max(_VISIBLE, 0.15 * visible.max()), 3 * np.sqrt(noise.clip(0)))
    smoke = block_means((visible > least).astype(np.float32), STRIDE)
    near = cv2.dilate(
        (block_means(visible, STRIDE) > 0.2).view(np.uint8), np.ones((3, 3), np.uint8)
    )
    return np.where(smoke > 0.12, SMOKE, np.where(near, IGNORED, CLEAR))


def _paste_patches(window: Window, point: np.ndarray, rng: np.random.Generator) -> None:
    """The shadows of clouds, or sunlight between them, drifting over the ground."""
    side = window.pixels.shape[1]
    field = cv2.resize(_turbulence(side, rng.uniform(4, 14), rng), (5 * side, 2 * side))
    level, gain = rng.uniform(0, 1.3), rng.choice([-1, 1]) * rng.uniform(0.08, 0.4)
    speed, haze = rng.choice([-1, 1]) * rng.uniform(3, 20), rng.uniform(0, 0.7)
    below = (1 - _offsets(side, point)[1] / 6).clip(0, 1)
    for pixels, ago in zip(window.pixels, window.ages, strict=True):
        left = int(2 * side + speed * ago) % (4 * side)
        cover = (2 * (field[:side, left : left + side] - level)).clip(0, 1) * below
        pixels += (gain * cover)[..., None] * (pixels - haze * window.tones[0][:, 1])


def _paste_cloud(window: Window, point: np.ndarray, rng: np.random.Generator) -> None:
    """A small cloud that drifts, and so has no fixed source."""
    side = window.pixels.shape[1]
    size = np.exp(rng.uniform(np.log(4), np.log(25))) * np.array([rng.uniform(1, 3), 1])
    drift = np.array([rng.choice([-1, 1]) * rng.uniform(2, 10), rng.normal(0, 0.7)])
    colour = window.pixels[0].mean(axis=(0, 1)) + rng.uniform(-30, 90)
    point, billows = point - [0, rng.uniform(10, 50)], _turbulence(side, size[1], rng)
    for pixels, ago in zip(window.pixels, window.ages, strict=True):
        right, up = _offsets(side, point - drift * ago)
        moved = np.roll(billows, (-drift * ago).astype(int), axis=(1, 0))
        body = 1 - np.hypot(right / size[0], up / size[1]) + 0.3 * moved
        _blend(pixels, colour.clip(0, 255), (1.5 * body).clip(0, 0.8))


def _paste_object(window: Window, point: np.ndarray, rng: np.random.Generator) -> None:
    """A vehicle, a glint or an insect: it has sharp edges, and it does not grow."""
    side, minutes = window.pixels.shape[1], rng.choice([0.5, 0.5, 1.5, 3.5, 8])
    axes = np.exp(rng.uniform(0, np.log(9))) * np.array([rng.uniform(1, 2.5), 1])
    right, up = _offsets(side, point)
    alpha = (axes[1] * (1 - ((right / axes[0]) ** 4 + (up / axes[1]) ** 4) ** 0.25)).clip(0, 1)
    alpha = cv2.GaussianBlur(alpha, (0, 0), rng.uniform(0.4, 3 if minutes < 1 else 0.8))
    colour = rng.uniform(10, 250) + rng.normal(0, 20, 3)
    for pixels, ago in zip(window.pixels, window.ages, strict=True):
        if ago < minutes:
            _blend(pixels, colour.clip(0, 255), alpha)


def sway(window: Window, point: np.ndarray, rng: np.random.Generator) -> None:
    """Trees and masts in the wind, or shimmering air: the picture is bent near the point."""
    side = window.pixels.shape[1]
    right, up = _offsets(side, point)
    size, reach = np.exp(rng.uniform(np.log(6), np.log(50), 2)), rng.uniform(0.4, 2.5)
    near = (reach * np.exp(-((right / size[0]) ** 2) - (up / size[1]) ** 2)).astype(np.float32)
    y, x = np.indices((side, side), np.float32)
    for age in np.unique(window.ages):
        across, down = rng.standard_normal(2, np.float32) * np.array([1, 0.4], np.float32)
        gusts = near * (1 + 0.4 * _turbulence(side, 8, rng))
        same = window.ages == age
        places = x + across * gusts, y + down * gusts
        window.pixels[same] = cv2.remap(
            window.pixels[same.argmax()], *places, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT
        )


NUISANCES = _paste_patches, _paste_cloud, _paste_object, sway


class ChangeCrops:
    """Crop number `index` depends only on the seed and on that number."""

    def __init__(self, sequences: Sequence[FrameSequence], side: int, seed: int) -> None:
        self.side, self.seed = side, seed
        self.smoky = [s for s in sequences if s.is_slow and _smoke_frames(s)]
        self.clear = [s for s in sequences if s.onset >= 3]
        self.backgrounds = [s for s in self.clear if s.is_slow]
        if not self.backgrounds:
            raise DataError(
                "the tower model learns from pictures that are seconds or minutes apart, and "
                "needs at least one such clip that begins with three pictures without smoke"
            )
        weights = np.array([np.sqrt(s.onset) * (1 if s.is_slow else 0.6) for s in self.clear])
        self.clear_weights = weights / weights.sum()

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """(CHANNELS, side, side) inputs, and a label for each cell of STRIDE pixels."""
        rng = np.random.default_rng([self.seed, index])
        labels = np.full((self.side // STRIDE,) * 2, CLEAR)
        kind = rng.random()
        if kind < _REAL_SHARE and self.smoky:
            window = self._real_smoke(labels, rng)
        elif kind < _REAL_SHARE + _PASTED_SHARE:
            window, source = self._background(rng)
            if rng.random() < 0.15:
                sway(window, rng.uniform(0, self.side, 2), rng)
            labels = paste_plume(window, source, rng)
        elif kind < _REAL_SHARE + _PASTED_SHARE + _NUISANCE_SHARE:
            window, source = self._background(rng)
            NUISANCES[rng.integers(len(NUISANCES))](window, source, rng)
        else:
            window = self._activity(rng)
            if rng.random() < 0.2:
                sway(window, rng.uniform(0, self.side, 2), rng)
        current, *earlier = _augmented(window, rng)
        inputs = change_channels(current, earlier)
        if rng.random() < 0.5:
            return inputs[..., ::-1].copy(), labels[:, ::-1].copy()
        return inputs, labels

    def _real_smoke(self, labels: np.ndarray, rng: np.random.Generator) -> Window:
        sequence = self.smoky[rng.integers(len(self.smoky))]
        frames = _smoke_frames(sequence)
        index = frames[int(len(frames) * rng.random() ** 1.7)]  # the first minutes matter most
        box = sequence.boxes[index]
        assert box is not None
        # The whole box must fit, since the smoke may be anywhere in it.
        span = max(self.side * np.exp(rng.uniform(-0.4, 0.2)), 1.05 * (box[2:] - box[:2]).max())
        corner = box[:2] - rng.random(2) * (span - (box[2:] - box[:2]))
        x1, y1, x2, y2 = (box - np.tile(corner, 2)) * self.side / span / STRIDE
        labels[:] = IGNORED
        labels[int(y1) : int(y2) + 1, int(x1) : int(x2) + 1] = SOMEWHERE
        return self._window(sequence, index, corner, span, rng)

    def _background(self, rng: np.random.Generator) -> tuple[Window, np.ndarray]:
        """A smoke-free window, and a point on the ground in it."""
        sequence = self.backgrounds[rng.integers(len(self.backgrounds))]
        point = _draw_point(sequence.ground, rng)
        inside = rng.uniform((0.15, 0.35), (0.85, 0.9))
        span = self.side * np.exp(rng.uniform(-0.3, 0.3))
        index = int(rng.integers(sequence.onset))
        return self._window(sequence, index, point - inside * span, span, rng), inside * self.side

    def _activity(self, rng: np.random.Generator) -> Window:
        """A smoke-free window, most often one in which something moves."""
        sequence = self.clear[rng.choice(len(self.clear), p=self.clear_weights)]
        peaks = sequence.activity.max(axis=(1, 2)) + 1
        index = int(rng.choice(len(peaks), p=peaks / peaks.sum()))
        point = _draw_point(sequence.activity[index].clip(0.2, 8) ** 3, rng)
        span = self.side * np.exp(rng.uniform(-0.4, 0.5))
        return self._window(sequence, index, point - rng.uniform(0.2, 0.8, 2) * span, span, rng)

    def _window(
        self,
        sequence: FrameSequence,
        index: int,
        corner: np.ndarray,
        span: float,
        rng: np.random.Generator,
    ) -> Window:
        """Sometimes the history is short, the camera slower or shaking, or time runs backwards."""
        is_clear = index < sequence.onset
        times = sequence.times[: sequence.onset] if is_clear else sequence.times
        if is_clear and (index == 0 or (rng.random() < 0.4 and index + 1 < len(times))):
            times = -times
        older = np.flatnonzero(times < times[index])
        older = older[np.argsort(-times[older])]
        variant = rng.random()
        if variant < 0.12:
            older = older[: rng.integers(1, 6)]
        elif variant < 0.2 and len(older) > 4:
            step = rng.integers(2, 5)
            older = older[step - 1 :: step]
        chosen = [index, *older[lagged(times[older], times[index]) or [0] * 5]]
        shake = rng.normal(0, 0.35, (len(times), 2)) * (rng.random() < 0.2)
        pixels = [
            _cut(sequence.pictures[i].pixels, corner + shake[i], span, self.side) for i in chosen
        ]
        tones = [sequence.pictures[i].tones for i in chosen]
        return Window(np.array(pixels, np.float32), tones, (times[index] - times[chosen]) / MINUTE)


def _smoke_frames(sequence: FrameSequence) -> list[int]:
    """The pictures that have smoke in a known box. The first one seldom shows enough of it."""
    after = range(sequence.onset + 1, len(sequence.pictures))
    return [index for index in after if sequence.boxes[index] is not None]


def _draw_point(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """x and y in pixels, in a cell that is drawn by its weight."""
    totals = weights.ravel().cumsum(dtype=float)
    row, column = divmod(int(np.searchsorted(totals, rng.random() * totals[-1])), weights.shape[1])
    return (np.array([column, row]) + rng.random(2)) * STRIDE


def _cut(pixels: np.ndarray, corner: np.ndarray, span: float, side: int) -> np.ndarray:
    zoom = span / side
    matrix = np.array([[zoom, 0, corner[0]], [0, zoom, corner[1]]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(pixels, matrix, (side, side), flags=flags, borderMode=cv2.BORDER_REFLECT)


def _augmented(window: Window, rng: np.random.Generator) -> list[TonedPicture]:
    """Another camera's colours and contrast, or a grey night mode."""
    mixing = np.diag(rng.uniform(0.92, 1.08, 3)) * np.exp(rng.uniform(-0.35, 0.15))
    saturation = 0 if rng.random() < 0.1 else rng.uniform(0.6, 1.3)
    mixing = saturation * mixing + (1 - saturation) * np.full((3, 3), mixing.trace() / 9)
    offset = rng.uniform(-12, 20)
    matrix = np.column_stack([mixing, [offset] * 3])
    return [
        TonedPicture(
            cv2.transform(pixels, matrix).clip(0, 255).round().astype(np.uint8),
            mixing @ tones + offset,
        )
        for pixels, tones in zip(window.pixels, window.tones, strict=True)
    ]
