"""Merging a flight's detections into fires: by their lines of sight if known, else by tracking."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations, product
from pathlib import Path

import cv2
import numpy as np

from mmfire.boxes import intersections, sides
from mmfire.flight.camera import LatLon
from mmfire.flight.geolocation import Crossing, LineOfSight, cross
from mmfire.flight.pictures import Pictures, crop_url, photo_url, quickly_shrunk
from mmfire.flight.positions import Located
from mmfire.inference.hot_spots import HOT_SPOT
from mmfire.inference.result import Detection, FrameResult, seconds
from mmfire.inference.tracking import Track, Tracker, as_fractions
from mmfire.maps.geometry import EARTH_RADIUS, Place
from mmfire.media.files import is_video
from mmfire.media.motion import camera_motion, thumbnail
from mmfire.model_file.card import class_meaning

_ONE_FIRE = 12  # metres between two boxes of one picture
_ONE_FIRE_UNPLACED = 0.05  # the same as a share of the picture, if metres are not known
_SIZE = {"fire": 1.5, "smoke": 8}  # metres (sigma) between the parts that two pictures aim at
_FURTHEST_MISS = {"fire": 50, "smoke": 150}  # metres; a vague line must not take in other fires
_MOST_MISFIT = 11.8  # chi-squared with two degrees of freedom, at 99.7%
_MOST_LINES, _MOST_CANDIDATES = 8, 4
_SAME_VIEW = math.cos(math.radians(3))
_LOST_AFTER, _LOST_AFTER_IF_ALIGNED = 2, 10  # seconds
_CELL, _LONGEST_REACH = 400, 1000  # metres


@dataclass(eq=False)
class FlightPicture:
    """A picture with detections. `boxes` has each of them, with the fire that it belongs to."""

    source: str
    frame: int
    time: float | None
    size: tuple[int, int]
    taken: str | None
    drone: LatLon | None
    problem: str | None  # why it cannot place what it shows
    boxes: list[tuple[Detection, "Fire"]] = field(default_factory=list)


@dataclass(eq=False)
class Sighting:
    """The boxes of one kind that show one fire in one picture, best first."""

    view: FlightPicture
    kind: str
    detections: list[Detection]
    line: LineOfSight | None  # to the best box that has one
    spread_m: float = 0  # from that box's place to the furthest other
    pictures: Pictures | None = None

    @property
    def score(self) -> float:
        """The score of its best box."""
        return self.detections[0].score

    @property
    def box(self) -> np.ndarray:
        """The box round all its boxes, in pixels."""
        boxes = np.array([detection.box for detection in self.detections])
        return np.hstack([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])


@dataclass(eq=False)
class Fire:
    """The sightings of one thing. `kind` is "fire" (flames and hot spots), "smoke", or a class."""

    kind: str
    best: Sighting
    sightings: int = 0  # pictures
    labels: dict[str, None] = field(default_factory=dict)
    temperature_c: float | None = None  # the highest
    lines: list[LineOfSight] = field(default_factory=list)  # a few, from different directions
    crossing: Crossing | None = None
    spread_m: float = 0  # in the picture that places it best
    flames_within: Counter["Fire"] = field(default_factory=Counter)  # for smoke, by pictures

    @property
    def place(self) -> Place | None:
        """Its place. The radius covers all of its boxes."""
        if not self.crossing:
            return None
        place = self.crossing.place
        return place._replace(error_m=round(math.hypot(place.error_m, self.spread_m), 1))

    def misfit(self, line: LineOfSight, kind: str, spread_m: float = 0) -> float:
        """How much worse its lines of sight fit with another one, as chi-squared."""
        assert self.crossing
        kind = kind if kind in _SIZE else "fire"
        spread_m = max(spread_m, self.spread_m)
        crossing = cross([*self.lines, line], math.hypot(_SIZE[kind], spread_m / 2))
        if not crossing or crossing.miss_m - self.crossing.miss_m > _FURTHEST_MISS[kind] + spread_m:
            return math.inf
        return crossing.misfit - self.crossing.misfit

    def spans(self, sighting: Sighting) -> bool:
        """Whether a sighting lies within the extent that this fire had in an earlier picture."""
        if not (sighting.line and self.place):
            return True  # it is on this fire's track
        return self.place.metres_to(sighting.line.place) <= 1.5 * self.spread_m

    def fits(self, plume: "Fire") -> bool:
        """Whether a plume that never touched these flames in a picture may start at them."""
        if any(fire is self for _, fire in plume.best.view.boxes):
            return False  # one picture shows them apart
        return all(self.misfit(line, "smoke") <= _MOST_MISFIT for line in plume.lines)

    def add(self, sighting: Sighting) -> None:
        """Take in a sighting."""
        self.sightings += not any(fire is self for _, fire in sighting.view.boxes)
        if sighting.score > self.best.score:
            self.best = sighting
        for detection in sighting.detections:
            self.labels[detection.label] = None
            if (celsius := detection.temperature_c) is not None:
                self.temperature_c = max(celsius, self.temperature_c or celsius)
        if sighting.line:
            if all(sighting.line.place.error_m < line.place.error_m for line in self.lines):
                self.spread_m = sighting.spread_m
            lines = _most_different([*self.lines, sighting.line])
            size = math.hypot(_SIZE.get(self.kind, _SIZE["fire"]), self.spread_m / 2)
            if lines != self.lines and (crossing := cross(lines, size)):
                self.lines, self.crossing = lines, crossing


def _most_different(lines: list[LineOfSight]) -> list[LineOfSight]:
    """Of two lines from one direction only the better stays, since their errors are the same."""
    if len(lines) < 2:
        return lines
    pair = max(combinations(lines, 2), key=lambda pair: pair[0].direction @ pair[1].direction)
    if len(lines) <= _MOST_LINES and pair[0].direction @ pair[1].direction < _SAME_VIEW:
        return lines
    worse = max(reversed(pair), key=lambda line: line.place.error_m)
    return [line for line in lines if line is not worse]


class Merger:
    """Gives each detection to a fire. To a `fixed` camera, one part of the view is one place."""

    def __init__(self, fixed: bool) -> None:
        self.fires: list[Fire] = []
        self._tracks = _VideoTracks(fixed)
        self._tracked: dict[Track, Fire] = {}
        self._cells: dict[tuple[int, ...], dict[Fire, None]] = defaultdict(dict)

    def add(
        self, located: Located, detections: Sequence[Detection], lines: Sequence[LineOfSight | None]
    ) -> list[tuple[Sighting, Fire]]:
        """Merge the detections of the next checked frame. Returns its sightings and their fires."""
        result, moment, sightings = located.result, located.moment, []
        if detections and result.size:
            drone = moment.pose.position if moment.pose else None
            view = FlightPicture(
                *(result.source, result.frame, result.time, result.size),
                *(moment.taken, drone, moment.problem),
            )
            sightings = _sightings(view, detections, lines)
        tracks = self._tracks.update(result, sightings)
        self._tracked = {t: self._tracked[t] for t in self._tracks.live if t in self._tracked}
        merged = list(self._assign(sightings, [self._tracked.get(track) for track in tracks]))
        for (sighting, fire), track in zip(merged, tracks, strict=True):
            before = fire.crossing
            fire.add(sighting)
            self._tracked[track] = fire
            sighting.view.boxes += [(detection, fire) for detection in sighting.detections]
            if fire.crossing is not before and fire.place:
                for cell in _cells(fire.place):
                    self._cells[cell][fire] = None
        _link_smoke_to_flames(merged)
        return merged

    def near(self, place: Place, kind: str, spread_m: float = 0) -> list[Fire]:
        """The nearest few fires of a kind whose error circles come close to that of `place`."""
        found = {fire: None for cell in _cells(place) for fire in self._cells.get(cell, ())}
        point, distances = _in_space(place), {}
        for fire in found:
            if fire.kind == kind and fire.crossing:
                other = fire.crossing.place
                metres = math.dist(point, _in_space(other))
                if metres <= 1.5 * (place.error_m + other.error_m) + fire.spread_m + spread_m:
                    distances[fire] = metres
        return sorted(distances, key=distances.__getitem__)[:_MOST_CANDIDATES]

    def _assign(
        self, sightings: list[Sighting], tracked: list[Fire | None]
    ) -> Iterator[tuple[Sighting, Fire]]:
        """The pairing with the least misfit. Fires that one picture shows apart stay apart."""
        if not sightings:
            return
        misfits = list(map(self._misfits, sightings, tracked))
        fires = list({fire: None for row in misfits for fire in row})
        # A column for each known fire, and then one for each sighting to start a new fire.
        costs = np.full((len(sightings), len(fires) + len(sightings)), _MOST_MISFIT + 1e-6)
        costs[:, : len(fires)] = [[row.get(fire, np.inf) for fire in fires] for row in misfits]
        columns = cheapest_columns(costs)
        for sighting, row, column in zip(sightings, misfits, columns, strict=True):
            # A large fire may show as several groups of boxes.
            wholes = (fire for fire in row if row[fire] <= _MOST_MISFIT and fire.spans(sighting))
            if not (fire := fires[column] if column < len(fires) else next(wholes, None)):
                self.fires.append(fire := Fire(sighting.kind, sighting))
            yield sighting, fire

    def _misfits(self, sighting: Sighting, tracked: Fire | None) -> dict[Fire, float]:
        """How badly each fire nearby fits a sighting. The fire on its track is preferred."""
        line, kind, spread = sighting.line, sighting.kind, sighting.spread_m
        near = self.near(line.place, kind, spread) if line else []
        misfits = {fire: fire.misfit(line, kind, spread) for fire in near if line}
        if tracked and _overlap(line.place if line else None, tracked.place):
            misfits[tracked] = min(misfits.get(tracked, math.inf) / 3, _MOST_MISFIT)
        return misfits


def _kind(label: str) -> str:
    return "fire" if label == HOT_SPOT else class_meaning(label)


def _overlap(first: Place | None, second: Place | None) -> bool:
    return not (first and second) or first.metres_to(second) <= first.error_m + second.error_m


def _sightings(
    view: FlightPicture, detections: Sequence[Detection], lines: Sequence[LineOfSight | None]
) -> list[Sighting]:
    """Group a picture's boxes, best first. One fire, and above all a front, is often many boxes."""
    order = np.argsort([-detection.score for detection in detections], kind="stable")
    boxes = np.array([detection.box for detection in detections])
    kinds = np.array([_kind(detection.label) for detection in detections])
    points = np.array([_in_space(line.place) if line else [np.nan] * 3 for line in lines])
    metres = np.linalg.norm(points[:, None] - points, axis=2)  # NaN without two places
    apart = (boxes[:, None, :2] - boxes[:, 2:]).max(axis=2)
    gaps, lengths = np.maximum(apart, apart.T), sides(boxes).max(axis=1)
    adjacent = gaps <= np.where(kinds == "smoke", 0, np.maximum(lengths[:, None], lengths))
    linked = np.where(
        np.isnan(metres),
        adjacent | (gaps <= _ONE_FIRE_UNPLACED * max(view.size)),
        (metres <= _ONE_FIRE) | (gaps <= 0) | adjacent & (metres <= _FURTHEST_MISS["fire"]),
    )
    groups = connected_groups(linked & (kinds[:, None] == kinds))
    sightings = []
    for group in dict.fromkeys(groups[order]):
        members = order[groups[order] == group]
        best = next((index for index in members if lines[index]), members[0])
        spread = float(np.nan_to_num(metres[best, members]).max())
        boxes_of_group = [detections[index] for index in members]
        sightings.append(Sighting(view, str(kinds[best]), boxes_of_group, lines[best], spread))
    return sightings


def _link_smoke_to_flames(merged: list[tuple[Sighting, Fire]]) -> None:
    """A plume belongs to the best flames that touch it, unless it starts somewhere else."""
    for plume, smoke in merged:
        if smoke.kind != "smoke":
            continue
        reach = plume.box + 0.02 * max(plume.view.size) * np.array([-1, -1, 1, 1])
        for flames, fire in merged:
            touches = fire.kind == "fire" and intersections(reach[None], flames.box[None]).any()
            if touches and _overlap(*(s.line.place if s.line else None for s in (plume, flames))):
                smoke.flames_within[fire] += 1
                break


def take_pictures(merged: Iterable[tuple[Sighting, Fire]], pixels: np.ndarray) -> None:
    """Keep pictures of those sightings of one frame that are the best of their fire so far."""
    photo = ""
    for sighting, fire in merged:
        if fire.best is sighting:
            photo = photo or photo_url(pixels)
            best_box = np.array(sighting.detections[0].box)
            sighting.pictures = Pictures(crop_url(pixels, best_box), photo)


class _VideoTracks:
    """Tracks that move with the camera, so that they last across the frames that were skipped."""

    def __init__(self, fixed: bool) -> None:
        self._fixed, self._tracker = fixed, Tracker(moving=not fixed)
        self._last: FrameResult | None = None
        self._thumbnail: np.ndarray | None = None  # of `_last`, if it has been made

    @property
    def live(self) -> list[Track]:
        return self._tracker.tracks

    def update(self, result: FrameResult, sightings: Sequence[Sighting]) -> list[Track]:
        """The track of each sighting of the next checked frame."""
        now, last, reference = seconds(result), self._last, self._thumbnail
        self._last, self._thumbnail = result, None
        if not (last and result.size and _follows(last, result)):
            self._tracker.tracks = []
        elif self.live and not self._fixed:
            memory = _LOST_AFTER
            if last.pixels is not None and result.pixels is not None:
                reference = _thumbnail(last.pixels) if reference is None else reference
                self._thumbnail = _thumbnail(result.pixels)
                if motion := camera_motion(reference, self._thumbnail):
                    memory = _LOST_AFTER_IF_ALIGNED
                    for track in self.live:
                        track.place = _moved(track.place, motion.homography)
            self._tracker.tracks = [track for track in self.live if now - track.last_seen <= memory]
        boxes = np.reshape([sighting.box for sighting in sightings], (-1, 4))
        kinds = [sighting.kind for sighting in sightings]
        return self._tracker.update(as_fractions(boxes, result.size or (1, 1)), kinds, now)


def _follows(last: FrameResult, result: FrameResult) -> bool:
    """Whether two frames are of one recording: a video, or a folder of numbered frames."""
    first, second = Path(last.source), Path(result.source)
    in_folder = first.parent == second.parent and not (is_video(first) or is_video(second))
    return result.frame > last.frame and (first == second or in_folder)


def _thumbnail(pixels: np.ndarray) -> np.ndarray:
    return thumbnail(quickly_shrunk(pixels, 320))


def _moved(box: np.ndarray, homography: np.ndarray) -> np.ndarray:
    """The box keeps its shape, or it would grow with each turn of the camera."""
    centre = (box[:2] + box[2:]) / 2
    return box + np.tile(cv2.perspectiveTransform(centre[None, None], homography)[0, 0] - centre, 2)


def _in_space(place: Place) -> tuple[float, float, float]:
    """Metres from the Earth's centre. Unlike degrees, these have no seam and no poles."""
    lat, lon = math.radians(place.lat), math.radians(place.lon)
    from_axis = EARTH_RADIUS * math.cos(lat)
    return from_axis * math.cos(lon), from_axis * math.sin(lon), EARTH_RADIUS * math.sin(lat)


def _cells(place: Place) -> Iterator[tuple[int, ...]]:
    """The cells of a grid in space that the place's error circle may reach."""
    reach = min(1.5 * place.error_m, _LONGEST_REACH)
    spans = ((int((v - reach) // _CELL), int((v + reach) // _CELL) + 1) for v in _in_space(place))
    return product(*(range(*span) for span in spans))


# SciPy has the next two algorithms, but the light install lacks SciPy.
def connected_groups(linked: np.ndarray) -> np.ndarray:
    """For a symmetric (N, N) bool matrix, the lowest index that each item is connected to."""
    groups = np.arange(len(linked))
    while (groups != (lowest := np.where(linked, groups, groups[:, None]).min(axis=1))).any():
        groups = lowest[lowest]
    return groups


def cheapest_columns(costs: np.ndarray) -> np.ndarray:
    """A different column for each row of (N, M) costs, with the least sum (the Hungarian method).

    Costs may be infinite, as long as a solution with a finite sum exists.
    """
    rows, columns = costs.shape
    row_price, column_price = np.zeros(rows), np.zeros(columns + 1)
    owner = np.full(columns + 1, -1)  # each column's row; the last column is where a search starts
    for row in range(rows):
        column, owner[columns] = columns, row
        slack, came_from = np.full(columns, np.inf), np.zeros(columns, int)
        visited = np.zeros(columns + 1, bool)
        while owner[column] >= 0:  # find the cheapest way to a free column
            visited[column] = True
            reduced = costs[owner[column]] - row_price[owner[column]] - column_price[:-1]
            closer = (reduced < slack) & ~visited[:-1]
            slack[closer], came_from[closer] = reduced[closer], column
            column = int(np.where(visited[:-1], np.inf, slack).argmin())
            step = slack[column]
            row_price[owner[visited]] += step
            column_price[visited] -= step
            slack -= step
        while column != columns:  # move each row on that way to its new column
            owner[column], column = owner[came_from[column]], came_from[column]
    taken = np.flatnonzero(owner[:-1] >= 0)
    return taken[np.argsort(owner[taken])]
