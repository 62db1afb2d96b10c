"""Places on the Earth, their error radii, and the crossing of bearings.

Latitudes and longitudes are WGS 84 degrees. Bearings are degrees clockwise from true north.
"""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from pyproj import Geod

EARTH_RADIUS = 6_371_000  # metres, on average

_NARROWEST_CROSSING = 3  # standard deviations by which two bearings must differ from parallel
_MOST_MISS = 3.5  # standard deviations by which a bearing may miss the crossing


class Place(NamedTuple):
    """A position. The true one lies within `error_m` metres of it at least 95% of the time."""

    lat: float
    lon: float
    error_m: float

    def metres_to(self, other: "Place") -> float:
        """The distance along the ground."""
        return _earth().inv(self.lon, self.lat, other.lon, other.lat)[2]


class Bearing(NamedTuple):
    """A direction seen from a position. `sigma` is its standard deviation in degrees."""

    lat: float
    lon: float
    degrees: float
    sigma: float = 1.0


class LocalPlane(NamedTuple):
    """Metres east and north of a position (the azimuthal equidistant projection)."""

    lat: float
    lon: float

    def to_metres(self, positions: ArrayLike) -> np.ndarray:
        """(..., 2) latitudes and longitudes to (..., 2) metres east and north."""
        shape = np.shape(positions)
        lats, lons = np.reshape(positions, (-1, 2)).T.tolist()
        azimuths, _, metres = _earth().inv(*self._repeated(len(lats)), lons, lats)
        angles = np.radians(azimuths)
        return (np.array([np.sin(angles), np.cos(angles)]) * metres).T.reshape(shape)

    def to_degrees(self, offsets: ArrayLike) -> np.ndarray:
        """(..., 2) metres east and north to (..., 2) latitudes and longitudes."""
        shape = np.shape(offsets)
        east, north = np.reshape(offsets, (-1, 2)).T
        azimuths, metres = np.degrees(np.arctan2(east, north)), np.hypot(east, north)
        lons, lats, _ = _earth().fwd(*self._repeated(len(east)), azimuths.tolist(), metres.tolist())
        return np.transpose([lats, lons]).reshape(shape)

    def place(self, offset: ArrayLike, error_m: float) -> Place:
        """The place at (2,) metres east and north, rounded for output."""
        lat, lon = self.to_degrees(offset).tolist()
        return Place(round(lat, 7), round(lon, 7), round(float(error_m), 1))

    def _repeated(self, count: int) -> tuple[list[float], list[float]]:
        return [self.lon] * count, [self.lat] * count


def error_radius(covariance: np.ndarray) -> float:
    """The radius that holds 95% of a normal distribution with this (2, 2) covariance.

    It runs from 1.96 standard deviations for a thin ellipse to 2.45 for a circle. The cubic
    between them is never more than 0.1% too small or 1% too large.
    """
    minor, major = np.sqrt(np.linalg.eigvalsh(covariance).clip(1e-12))
    ratio = minor / major
    return float(major * (1.96 + 0.2 * ratio**2 + 0.29 * ratio**3))


def cross_bearings(bearings: Sequence[Bearing]) -> Place | None:
    """Where two or more bearings meet, by weighted least squares.

    Returns None if they give no position: they are nearly parallel, they start at one place, they
    meet behind an observer, or one of them misses the place where the others meet.
    """
    if len(bearings) < 2:
        return None
    plane = LocalPlane(*bearings[0][:2])
    origins = plane.to_metres([bearing[:2] for bearing in bearings])
    # North differs a little from tower to tower, so each direction is carried into the plane.
    ahead = [_earth().fwd(lon, lat, degrees, 1000)[1::-1] for lat, lon, degrees, _ in bearings]
    directions = plane.to_metres(ahead) - origins
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    normals = directions[:, ::-1] * (1, -1)
    sigmas = np.radians([bearing.sigma for bearing in bearings])
    # How many standard deviations each pair is from parallel.
    crossing = (np.abs(directions @ normals.T) / np.hypot(sigmas[:, None], sigmas)).max()
    if crossing < _NARROWEST_CROSSING:
        return None
    ranges = np.ones(len(bearings))
    for _ in range(3):  # a bearing's error in metres grows with the range, which is not yet known
        weighted = normals / (sigmas * ranges)[:, None]
        point = np.linalg.lstsq(weighted, (weighted * origins).sum(axis=1), rcond=None)[0]
        ranges = ((point - origins) * directions).sum(axis=1)
        if ranges.min() < 1:
            return None
    if np.abs(((point - origins) * weighted).sum(axis=1)).max() > _MOST_MISS:
        return None
    # Where the lines cross at a narrow angle, the error is larger beyond the crossing than before.
    skew = 1 / (1 - 1 / crossing)
    return plane.place(point, skew * error_radius(np.linalg.inv(weighted.T @ weighted)))


@cache
def _earth() -> "Geod":
    from pyproj import Geod  # slow to load, and most pictures have no position

    return Geod(ellps="WGS84")
