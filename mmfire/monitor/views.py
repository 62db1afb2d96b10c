"""The views of one camera: which one a picture shows, and which ones are overdue.

A fixed camera has one view, and a camera that cycles through presets has several. Times here are
seconds of watching, so the hours in which a camera is down or dark do not count.

A view is recognised in any light by its signature: the fine detail of a small grey copy, at an even
contrast. Only differences along the rows count, because all the views of a tower share the horizon
and the gradient of the sky.
"""

import json
import logging
import math
from collections import deque
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import cv2
import numpy as np

from mmfire.errors import MmfireError
from mmfire.files import atomic_write
from mmfire.media.frames import Frame
from mmfire.media.images import read_image
from mmfire.monitor.settings import Preset, Rules

logger = logging.getLogger(__name__)

SIGNATURE_SIZE = 192, 144
SAME_VIEW = 0.25  # the least similarity; benchmarks/watch_views.py measures the margins round it

_MARGIN_X, _MARGIN_Y = 19, 18  # pixels; a burnt-in clock and a lens's dark rim lie there
_MAX_SHIFT = 8  # pixels, or 4% of the width: a camera never returns exactly to a preset
_NOISE = 0.5  # grey levels; weaker detail is not amplified
_UNIT = 60  # of int8, for detail of average strength
_DARK = 32  # of 255, for the median
_LEAST_DETAIL = 0.1  # the share of pixels that show any

FORMAT_VERSION = 1
MAX_VIEWS = 32  # that a camera learns, besides its named presets

_MAX_REFERENCES = 6  # for each view, such as morning, evening and night
_NEW_REFERENCE = 0.35, 0.6  # similarities: surely the same view, but in another light
_LONGEST_TOUR, _FORGOTTEN_AFTER = 1800, 24 * 3600  # seconds
_REMEMBERED_ABSENCES = 10
_STORED = ("name", "expected", "away", "absences", "has_azimuth")


class Signature(NamedTuple):
    """`detail` is an int8 array of shape (144, 192)."""

    detail: np.ndarray
    is_dark: bool
    has_detail: bool

    @property
    def is_clear(self) -> bool:
        """Whether the picture shows enough to tell that it is a new view."""
        return self.has_detail and not self.is_dark


class Match(NamedTuple):
    """A correlation of up to 1, and the rows and columns by which to move the picture for it."""

    similarity: float
    shift: tuple[int, int]


def signature(frame: Frame) -> Signature:
    """The signature of a frame of any size."""
    grey = cv2.cvtColor(frame.pixels(SIGNATURE_SIZE), cv2.COLOR_RGB2GRAY)
    smooth = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 0.7)
    detail = smooth - cv2.blur(smooth, (9, 1))
    even = detail / (cv2.blur(np.abs(detail), (9, 9)) + _NOISE)
    return Signature(
        (even.clip(-2, 2) * _UNIT).astype(np.int8),
        bool(np.median(_centre(grey)[::4, ::4]) < _DARK),
        bool(np.mean(np.abs(_centre(detail)) > _NOISE) > _LEAST_DETAIL),
    )


def match(reference: np.ndarray, detail: np.ndarray) -> Match:
    """Compare the `detail` of two signatures, at the small shift that suits them best."""
    window, template = _centre(reference, _MAX_SHIFT), _centre(detail)
    scores = cv2.matchTemplate(
        window.astype(np.float32), template.astype(np.float32), cv2.TM_CCORR_NORMED
    )
    _, best, _, (column, row) = cv2.minMaxLoc(scores)
    return Match(best, (row - _MAX_SHIFT, column - _MAX_SHIFT))


def _centre(image: np.ndarray, border: int = 0) -> np.ndarray:
    x, y = _MARGIN_X - border, _MARGIN_Y - border
    return image[y:-y, x:-x]


@dataclass(eq=False)
class View:
    """One direction and zoom of a camera. Its name stays the same across restarts."""

    name: str | None  # None for the first view of a camera without named presets
    references: list[np.ndarray] = field(default_factory=list)  # the `detail` of signatures
    preset: Preset | None = None
    expected: bool = False  # whether its absence is reported
    away: float = 0  # seconds since the camera showed it
    absences: list[float] | None = None  # the lengths of the latest; None if it was never shown
    has_azimuth: bool = False  # whether the camera's `azimuth` setting is for this view

    @property
    def tour(self) -> float | None:
        """The usual seconds until the camera returns, if it has returned at least twice."""
        absences = sorted(self.absences or ())
        return absences[-2] if absences[1:] else None  # the longest may have been a fault


class _Candidate(NamedTuple):
    detail: np.ndarray
    time: float


class Recognition(NamedTuple):
    """What `CameraViews.recognise` says of a picture."""

    view: View
    is_guess: bool = False  # the picture is too dark or too blank to be recognised
    is_new: bool = False  # earlier pictures that were given to `view` show something else


class CameraViews:
    """Learns the views of a camera from its pictures, and keeps them in `file` if one is given.

    A picture that matches no view goes to `unknown`, so that it is still checked. When such a
    picture is seen again later, `unknown` becomes a known view, with its name and its alarms.
    The frames of a camera that is turning therefore never become views.
    """

    def __init__(self, rules: Rules, file: Path | None = None) -> None:
        self.rules, self.file = rules, file
        self.known = _named_views(rules.presets)
        self._number = len(self.known) + 1  # of the unknown view
        self._azimuth: float | None = None  # the camera's setting that a view has been given
        if file and file.exists():
            self._load(file)
        self.current = self.unknown = self._unknown_view()
        self._candidates: deque[_Candidate] = deque(maxlen=MAX_VIEWS)  # pictures of no view
        self._previous: _Candidate | None = None  # the candidate that `unknown` showed last
        self._shown: View | None = None  # at the last call of `advance`
        self._dwell = 0.0  # seconds in that view

    @property
    def all(self) -> list[View]:
        """The known views and the unknown one."""
        return [*self.known, self.unknown]

    def recognise(self, picture: Signature, time: float = 0, settle: float = 0) -> Recognition:
        """The view that the camera's next picture shows, at `time`.

        A further view is learnt only from two pictures that are `settle` seconds apart. If views
        could change faster than an alarm is confirmed, no fire would ever last long enough.
        """
        if view := self._best_match(picture):
            found = Recognition(view)
        elif picture.is_clear:
            found = self._match_candidates(picture.detail, time, settle if self.known else 0)
        elif picture.has_detail and not self.known:  # a night scene, if it repeats; else noise
            found = self._match_candidates(picture.detail, time, 0)
            found = found._replace(is_guess=found.is_new, is_new=False)
        else:
            found = Recognition(self.unknown if self.known[1:] else self.current, is_guess=True)
        self.current = found.view
        # A camera's `azimuth` is for the view that it shows when that value is first used.
        if self._azimuth != self.rules.azimuth and not found.is_guess:
            for view in self.all:
                view.has_azimuth = view is self.current
            self._azimuth = self.rules.azimuth
        return found

    def learn_current(self) -> None:
        """Make the unknown view a known one, if it is the current view and there is room."""
        if self.current is self.unknown and self._previous is not None:
            self._learn(self._previous)

    def advance(self, seconds: float) -> None:
        """Record that the camera shows its current view, `seconds` after its previous picture."""
        current, has_returned = self.current, self.current is not self._shown
        self._shown, self._dwell = current, seconds + (0 if has_returned else self._dwell)
        if current.absences is None or self._dwell > _LONGEST_TOUR:
            current.absences = []
        elif has_returned and 1 <= (absence := current.away + seconds) <= _LONGEST_TOUR:
            current.absences = [*current.absences, absence][-_REMEMBERED_ABSENCES:]
        if current is not self.unknown and (current.tour or self._dwell > _LONGEST_TOUR):
            current.expected = True
        for view in self.all:
            view.away = 0 if view is current else view.away + seconds
        self.known = [view for view in self.known if view.preset or view.away < _FORGOTTEN_AFTER]
        if self.unknown.away >= _FORGOTTEN_AFTER:
            self._number += 1
            self.unknown = self._unknown_view()

    def is_overdue(self, view: View, limit: float) -> bool:
        """Whether the camera should have shown `view` by now, with `limit` seconds to spare."""
        if view.tour:
            return view.away > 2 * view.tour + limit
        current = self.current
        is_on_tour = current is not self.unknown and (current.preset or current.absences)
        has_turned_away = self._dwell > limit and not is_on_tour
        return view.away > (limit if has_turned_away else _LONGEST_TOUR + limit)

    def geometry(self, view: View) -> tuple[float, float] | None:
        """The azimuth and the horizontal field of view in degrees, if the settings give them."""
        azimuth, fov = self.rules.azimuth, self.rules.fov
        if view.preset:
            azimuth, fov = view.preset.azimuth, view.preset.fov or fov
        elif sum(bool(other.tour) for other in self.known) > 1:
            return None  # there is no telling which view of a tour the camera's azimuth is for
        elif self._azimuth == azimuth and not view.has_azimuth:
            return None  # the camera has turned since the azimuth was set
        return None if azimuth is None or fov is None else (azimuth, fov)

    def save(self) -> None:
        """Write the known views to the file. A full disk does not stop the watch."""
        if not (self.file and self.known):
            return
        views = [{key: getattr(view, key) for key in _STORED} for view in self.known]
        header = {"version": FORMAT_VERSION, "number": self._number, "azimuth": self._azimuth}
        references = [np.stack(view.references) for view in self.known]
        try:
            with atomic_write(self.file) as stream:
                np.savez(stream, *references, header=json.dumps(header | {"views": views}))
        except OSError as error:
            logger.error("The views of a camera cannot be saved for a restart: %s", error)

    def _best_match(self, picture: Signature) -> View | None:
        best: tuple[View, int, tuple[int, int]] | None = None
        highest, (low, high) = SAME_VIEW, _NEW_REFERENCE
        for view in sorted(self.known, key=lambda view: view is not self.current):
            for index in reversed(range(len(view.references))):
                if highest < high:
                    similarity, shift = match(view.references[index], picture.detail)
                    if similarity >= highest:
                        best, highest = (view, index, shift), similarity
        if not best:
            return None
        # The first reference stays. The others are in the order of their last use.
        view, index, shift = best
        if index:
            view.references.append(view.references.pop(index))
        if low <= highest < high and picture.has_detail:
            # It is stored aligned, or the view would follow a camera that turns slowly.
            view.references.append(np.roll(picture.detail, shift, (0, 1)))
            del view.references[1 : 1 - _MAX_REFERENCES]
        return view

    def _match_candidates(self, detail: np.ndarray, time: float, settle: float) -> Recognition:
        view, earlier = self.unknown, reversed(self._candidates)
        candidate = next((seen for seen in earlier if _is_same_view(seen.detail, detail)), None)
        is_new = candidate is None or candidate is not self._previous
        if candidate is None:
            self._previous = _Candidate(detail, time)
            self._candidates.append(self._previous)
        else:
            self._previous = candidate
            if time - candidate.time >= settle:
                self._learn(candidate)
        return Recognition(view, is_new=is_new)

    def _learn(self, candidate: _Candidate) -> None:
        learnt = [view for view in self.known if not view.preset]
        if len(learnt) >= MAX_VIEWS:
            if not (spare := [view for view in learnt if not view.expected]):
                return
            self.known.remove(max(spare, key=lambda view: view.away))
        view = self.unknown
        view.references, view.expected, view.absences = [candidate.detail], not self.known, None
        self.known.append(view)
        self._number += 1
        self.unknown, self._previous = self._unknown_view(), None
        self._candidates = deque(
            (seen for seen in self._candidates if seen is not candidate), MAX_VIEWS
        )

    def _unknown_view(self) -> View:
        return View(None if self._number == 1 else f"view {self._number}")

    def _load(self, file: Path) -> None:
        try:
            with np.load(file, allow_pickle=False) as arrays:
                header = json.loads(arrays["header"].item())
                if (version := header["version"]) != FORMAT_VERSION:
                    raise MmfireError(f"{file} has format {version}; upgrade mmfire")
                stored = [
                    View(
                        references=[*arrays[f"arr_{index}"].reshape(-1, *SIGNATURE_SIZE[::-1])],
                        **fields,
                    )
                    for index, fields in enumerate(header["views"])
                ]
            self._number = max(self._number, header["number"])
            self._azimuth = header["azimuth"]
        except (BadZipFile, EOFError, KeyError, TypeError, ValueError):
            logger.warning("%s is damaged, so the camera's views are learnt again.", file)
            return
        self._restore(stored)

    def _restore(self, stored: list[View]) -> None:
        """The settings may have changed since the views were saved, and they take precedence."""
        named = {view.name: view for view in self.known}
        for view in stored:
            first, same_name = view.references[0], named.get(view.name)
            if same_name and np.array_equal(first, same_name.references[0]):
                view.preset = same_name.preset
                self.known[self.known.index(same_name)] = view
            elif not same_name and not any(
                _is_same_view(other.references[0], reference)
                for other in named.values()
                for reference in view.references
            ):
                self.known.append(view)


def bearing(x: float, azimuth: float, fov: float) -> float:
    """The direction of a point at the fraction `x` of the picture's width, for a level camera.

    Angles are in degrees; `azimuth` and the result are clockwise from true north.
    """
    offset = math.atan((2 * x - 1) * math.tan(math.radians(fov / 2)))
    return (azimuth + math.degrees(offset)) % 360


def _named_views(presets: list[Preset]) -> list[View]:
    views = []
    for preset in presets:
        picture = signature(Frame.of(read_image(preset.picture)))
        if not picture.has_detail:
            raise MmfireError(f"{preset.picture} shows too little detail to recognise a view by")
        views.append(View(preset.name, [picture.detail], preset, expected=True))
    for first, second in combinations(views, 2):
        if _is_same_view(first.references[0], second.references[0]):
            raise MmfireError(f"the presets {first.name!r} and {second.name!r} show the same view")
    return views


def _is_same_view(reference: np.ndarray, detail: np.ndarray) -> bool:
    return match(reference, detail).similarity >= SAME_VIEW
