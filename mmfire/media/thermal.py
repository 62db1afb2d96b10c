"""Recognising thermal pictures, and reading their temperatures."""

import importlib
import re
from functools import cache
from pathlib import Path, PurePath

import cv2
import numpy as np
from PIL import ExifTags, Image

from mmfire.errors import UnsupportedImageError

NO_TEMPERATURES = (
    "a thermal picture without temperatures, and the model sees visible light; "
    "give mmfire the camera's original radiometric photos"
)

_NAME = re.compile(r"DJI_[\d_]*\d_T(?![a-z0-9])|(?<![a-z])IRX_\d{4}", re.IGNORECASE)  # DJI, Autel
_XMP = re.compile(rb'ImageSource(?:="|>)Infrared|BandName(?:="|>[^/]{0,40}>|>)(?:LWIR|Thermal)')
_XMP_GAIN = re.compile(rb'TlinearGain(?:="|>)(0?\.\d+)')
_PALETTE_NAME = re.compile("WhiteHot|BlackHot|IronRed|HotIron|Fulgurite|Rainbow[12]")
_HEIGHT_MAP_NAME = re.compile(r"(?<![a-z])(d[est]m|terrain|elevation|srtm)(?![a-z])", re.IGNORECASE)
_WIDEST_SENSOR = 1280  # pixels; the visible-light photos of the same cameras are wider
_SENSOR_SIZES = {(640, 512), (336, 256), (320, 256), (256, 192)}
_DJI_RAW_BYTES = 2 * 640 * 512
_ZERO_KELVIN = -273.15
_BACKGROUND_C = -80, 100  # the cool part of any view, from a clear sky to burnt ground

# FLIR's "iron" and DJI's "iron red", from cold to hot.
_IRON = [
    *([0, 0, 10], [0, 0, 115], [70, 0, 155], [135, 0, 155], [185, 5, 145], [220, 50, 85]),
    *([240, 100, 0], [250, 150, 0], [255, 205, 10], [255, 240, 110], [255, 255, 250]),
]
_COLORMAPS = "INFERNO", "MAGMA", "PLASMA", "JET", "TURBO", "RAINBOW"
_NEAR_PALETTE = 36  # the distance in RGB that compression and scaling can add


def has_thermal_name(path: PurePath) -> bool:
    """Whether a drone named the file as thermal, such as DJI_0001_T.MP4 or a copy of it."""
    return bool(_NAME.search(path.name))


def is_thermal(image: Image.Image, path: PurePath) -> bool:
    """Whether an opened image is thermal by its name, its tags or the kind of its numbers."""
    if has_thermal_name(path) or image.mode == "F" or _XMP.search(_xmp(image)) or _converter(image):
        return True
    if image.mode.startswith("I"):  # a photo spreads over its range, and a sensor's counts do not
        values = np.asarray(image)[::4, ::4]
        low, middle, high = np.percentile(values, [10, 50, 90])
        was_8_bits = not ((values % 257).any() and (values % 256).any())
        return bool(middle > 1000 and high - low < 0.12 * middle and not was_8_bits)
    tags = Image.Image.getexif(image)
    is_flir = str(tags.get(ExifTags.Base.Make)).startswith("FLIR") and image.width <= _WIDEST_SENSOR
    return is_flir or bool(_PALETTE_NAME.fullmatch(_text(tags.get(ExifTags.Base.ImageDescription))))


def read_temperatures(image: Image.Image, path: Path) -> np.ndarray:
    """(H, W) degrees Celsius of a thermal image, at the sensor's size. NaN marks missing values.

    Raises UnsupportedImageError, with what to do about it, if they cannot be had.
    """
    if package := _converter(image):
        celsius = _convert(package, path)
    elif image.mode == "F" or image.mode.startswith("I"):
        celsius = _stored_temperatures(image, path)
    else:
        raise UnsupportedImageError(f"{path}: {NO_TEMPERATURES}")
    return np.where(np.isfinite(celsius) & (celsius > _ZERO_KELVIN + 1), celsius, np.nan)


def has_thermal_size(size: tuple[int, int]) -> bool:
    """Whether a width and height are those of a thermal sensor, and of no usual camera."""
    return size in _SENSOR_SIZES


def has_thermal_palette(rgb: np.ndarray) -> bool:
    """Whether a small (H, W, 3) picture is painted in one of the usual false-colour palettes."""
    colors = rgb[::4, ::4].reshape(-1, 3).astype(np.float32)
    red, green, blue = colors.T
    # Flames at night have the warm colours of these palettes, but not the cold ones.
    if np.mean(blue - np.minimum(red, green) > np.maximum(50, 0.6 * blue)) < 0.05:
        return False
    for palette in _palettes():
        # The squared distances, but for each colour's own squared length.
        nearest = ((palette**2).sum(axis=1) - 2 * colors @ palette.T).argmin(axis=1)
        near = np.linalg.norm(colors - palette[nearest], axis=1) < _NEAR_PALETTE
        if near.mean() > 0.7:  # the rest may be text and symbols
            # A plain blue sky is near one colour of a palette; a thermal picture runs along it.
            cold, hot = np.percentile(nearest[near], [0.5, 99.5])
            if hot - cold > len(palette) / 5:
                return True
    return False


@cache
def _palettes() -> list[np.ndarray]:
    ramp = np.linspace(0, 255, 64).astype(np.uint8)
    maps = [cv2.applyColorMap(ramp, getattr(cv2, f"COLORMAP_{name}")) for name in _COLORMAPS]
    iron = cv2.resize(np.array(_IRON, np.float32), (3, len(ramp)))
    return [iron, *(colors.reshape(-1, 3)[:, ::-1].astype(np.float32) for colors in maps)]


def _converter(image: Image.Image) -> str | None:
    """The package that reads the sensor's data in this JPEG, if it holds any."""
    segments = getattr(image, "applist", [])
    if any(name == "APP1" and data.startswith(b"FLIR\0") for name, data in segments):
        return "flyr"
    raw_bytes = sum(len(data) for name, data in segments if name == "APP3")
    if raw_bytes >= _DJI_RAW_BYTES and image.width <= _WIDEST_SENSOR:
        return "dji-thermal-cli"
    return None


def _convert(package: str, path: Path) -> np.ndarray:
    try:
        module = importlib.import_module(package.replace("-", "_"))
    except ImportError:
        python = "" if package == "flyr" else " (it needs Python 3.12 or later)"
        raise UnsupportedImageError(
            f"{path}: a thermal photo; to search it for hot spots, pip install {package}{python}"
        ) from None
    try:
        if package == "flyr":
            return np.asarray(module.unpack(str(path)).celsius)
        return np.asarray(module.measure(path).temperature)
    except Exception as error:  # neither package has one base class for its errors
        cause = f"{package} cannot read its temperatures ({error!r}); save them as a TIFF"
        raise UnsupportedImageError(f"{path}: a thermal photo, and {cause}") from error


def _stored_temperatures(image: Image.Image, path: Path) -> np.ndarray:
    """TIFF has no tag for the unit, so it is the one in which the view has a possible climate."""
    values = np.asarray(image).astype(np.float32)
    known = values[np.isfinite(values) & (values != 0) & (values > _ZERO_KELVIN + 1)]
    if image.mode != "F":
        gain = _XMP_GAIN.search(_xmp(image))
        units = [(float(gain[1]) if gain else 0.01, _ZERO_KELVIN)]
    elif "temp_f" in path.stem.lower():
        units = [(5 / 9, -160 / 9)]
    else:
        units = [(1, 0), (1, _ZERO_KELVIN)]
    # Reflectances and plant indices lie between -1 and 1.
    if known.size and np.abs(known).max() > 1.5 and not _HEIGHT_MAP_NAME.search(path.stem):
        background = np.percentile(known, 10)
        for scale, offset in units:
            if _BACKGROUND_C[0] < background * scale + offset < _BACKGROUND_C[1]:
                return values * scale + offset
    raise UnsupportedImageError(
        f"{path}: its pixels are measurements, but not temperatures that mmfire can read; "
        "save thermal pictures as floating-point TIFF in degrees Celsius"
    )


def _xmp(image: Image.Image) -> bytes:
    xmp = image.info.get("xmp") or b""
    return xmp if isinstance(xmp, bytes) else str(xmp).encode()


def _text(tag: object) -> str:
    return str(tag).strip("\0 ")
