"""A terrain model (DEM) from a GeoTIFF, and where rays meet it."""

import math
import warnings
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
import rasterio
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError
from rasterio.enums import Resampling
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window

from mmfire.errors import MmfireError
from mmfire.maps.geometry import EARTH_RADIUS, LocalPlane

_LONGEST_RAY = 6000  # metres
_WINDOW_STEP = 1000  # metres; drones this close together share one window of the file
_MOST_CELLS = 2560  # along each side of a window; a finer file is averaged down to this
_LOWEST, _HIGHEST = -500, 9000  # metres; other values mark missing data
_FEET = {"ft", "foot", "feet", "us-ft", "ftus", "us survey foot"}
# Distances along a ray at which it is tested: steps of 2 m nearby, and of 1.5% further away.
_STEPS = np.concatenate([np.arange(0, 130, 2), np.geomspace(130, _LONGEST_RAY, 256)])


class Surface:
    """The terrain round one position. Offsets are metres east and north of that position."""

    def __init__(self, cells: np.ndarray, origin: np.ndarray, per_metre: np.ndarray) -> None:
        self._cells, self._origin, self._per_metre = cells, origin, per_metre
        self.cell_metres = float(abs(np.linalg.det(per_metre)) ** -0.5)

    @property
    def sigma(self) -> float:
        """The assumed standard deviation of the heights, in metres. Coarse models are worse."""
        return math.hypot(2, 0.15 * self.cell_metres)

    def heights(self, offsets: np.ndarray) -> np.ndarray:
        """The elevation in metres at (..., 2) offsets, or NaN where the model has none."""
        if not offsets.size:
            return np.zeros(offsets.shape[:-1])
        cells = np.atleast_2d(offsets @ self._per_metre + self._origin).astype(np.float32)
        cells = cells.reshape(-1, *cells.shape[-2:])
        heights = cv2.remap(self._cells, cells, None, cv2.INTER_LINEAR, borderValue=np.nan)
        return heights.reshape(offsets.shape[:-1]).astype(float)

    def ranges(self, starts: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """Metres along each ray to where it first meets the ground, or NaN if it does not.

        `starts` is (N, 3): an offset and an elevation. `directions` is (N, 3), of unit length.
        """
        ranges, active = np.full(len(starts), np.nan), np.arange(len(starts))
        for first in range(0, len(_STEPS) - 1, 64):
            steps = _STEPS[first : first + 65]
            points = starts[active, None] + steps[:, None] * directions[active, None]
            curvature = (points[..., :2] ** 2).sum(axis=2) / (2 * EARTH_RADIUS)
            clearance = points[..., 2] + curvature - self.heights(points[..., :2])
            ended = (clearance <= 0).any(axis=1)
            after = (clearance[ended] <= 0).argmax(axis=1)
            # A ray that starts below ground, or comes there from missing data, stays NaN.
            above = np.where(after > 0, clearance[ended, after - 1], np.nan)
            share = above / (above - clearance[ended, after])
            ranges[active[ended]] = steps[after - 1] + share * (steps[after] - steps[after - 1])
            if not len(active := active[~ended]):
                break
        return ranges


class Terrain:
    """A GeoTIFF of elevations in any projection. Only the parts near the drone are read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.is_file():
            raise MmfireError(f"the terrain model {path} does not exist")
        with self._open() as file:
            if not file.crs or file.transform.is_identity:
                raise MmfireError(f"{path} has no map projection, so it is no terrain model")
            if file.count >= 3 or file.dtypes[0] == "uint8":
                raise MmfireError(f"{path} is a picture, but a terrain model must hold elevations")
            crs = CRS.from_user_input(file.crs)
            self._size = np.array([file.width, file.height])
            self._to_cell = np.reshape((~file.transform)[:6], (2, 3)).T
            self._scale, self._offset, unit = file.scales[0], file.offsets[0], file.units[0]
        try:
            self._to_map = Transformer.from_crs("EPSG:4326", crs.to_2d(), always_xy=True)
        except ProjError as error:
            raise MmfireError(f"{path} has a map projection that is not known") from error
        # The last axis is the vertical one, if there is one. Maps in feet have heights in feet.
        self.in_feet = (unit or crs.axis_info[-1].unit_name).lower() in _FEET
        self._window = lru_cache(maxsize=4)(self._read_window)

    def covers(self, lat: float, lon: float) -> bool:
        """Whether the model has an elevation at this position."""
        is_position = abs(lat) <= 90 and abs(lon) <= 180
        return is_position and bool(np.isfinite(self.around(lat, lon).heights(np.zeros(2))))

    def around(self, lat: float, lon: float) -> Surface:
        """The terrain within reach of a drone at this position."""
        lats, lons = LocalPlane(lat, lon).to_degrees([[0, 0], [100, 0], [0, 100]]).T
        x, y = self._to_map.transform(lons.tolist(), lats.tolist())
        with np.errstate(invalid="ignore"):  # a projection gives infinity far outside its area
            cells = np.column_stack([x, y, np.ones(3)]) @ self._to_cell
            origin, per_metre = cells[0], (cells[1:] - cells[0]) / 100
        if np.isfinite(cells).all():
            # Cells per metre, rounded up in steps so that nearby positions share a window.
            density = 1.2 ** np.ceil(np.log(np.abs(per_metre).sum(axis=0)) / np.log(1.2))
            step = np.maximum(1, _WINDOW_STEP * density)
            centre, reach = np.round(origin / step) * step, _LONGEST_RAY * density + step
            start = np.floor(centre - reach).clip(0, self._size).astype(int)
            size = np.ceil(centre + reach).clip(0, self._size).astype(int) - start
            if size.all():
                window = self._window(*start.tolist(), *size.tolist())
                shrink = window.shape[::-1] / size
                return Surface(window, (origin - start) * shrink - 0.5, per_metre * shrink)
        return Surface(np.full((1, 1), np.nan, np.float32), np.zeros(2), np.eye(2))

    def _read_window(self, left: int, top: int, width: int, height: int) -> np.ndarray:
        with self._open() as file:
            try:
                values = file.read(
                    1,
                    window=Window(left, top, width, height),
                    out_shape=(min(height, _MOST_CELLS), min(width, _MOST_CELLS)),
                    resampling=Resampling.average,
                    masked=True,
                )
            except RasterioError as error:
                raise MmfireError(f"the terrain model {self.path} is damaged") from error
        heights = values.astype(np.float32).filled(np.nan) * self._scale + self._offset
        heights *= 0.3048 if self.in_feet else 1
        return np.where((heights > _LOWEST) & (heights < _HIGHEST), heights, np.nan)

    def _open(self) -> rasterio.DatasetReader:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", NotGeoreferencedWarning)
                # Other formats can refer to further files, and to addresses on the network.
                return rasterio.open(self.path.resolve(), driver="GTiff")
        except RasterioError as error:
            raise MmfireError(f"{self.path} cannot be read as a GeoTIFF") from error
