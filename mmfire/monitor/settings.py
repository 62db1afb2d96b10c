"""The settings of a watch, as in `cameras.toml`, and the time limits that follow from them.

URLs hold passwords, so no message repeats one.
"""

import os
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar
from urllib.parse import urlsplit

import tomli
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from typing_extensions import Self

from mmfire import bundled
from mmfire.errors import MmfireError
from mmfire.media.frames import SLOW_GAP
from mmfire.media.live import is_recording

DEFAULT_CONFIRM_AFTER = 3  # seconds
STREAM_SCHEMES = ("rtsp", "rtsps", "rtmp", "http", "https")
_LONGEST_QUIET = 30 * 24 * 3600  # seconds; beyond that, an ignore zone is the right tool
_WEBCAM = re.compile(r"webcam:(.+)")
_WORDING = {"extra_forbidden": "not a setting", "missing": "missing"}
_Model = TypeVar("_Model", bound=BaseModel)

BURST_GAP = 0.25  # seconds; single pictures that are closer than this have arrived together
_WAIT_BUDGET, _WAIT_SHARE = 6, 0.4  # seconds, or this share of `blind_after` if that is more


def _zone(corners: list[float]) -> list[float]:
    left, top, right, bottom = corners
    if not (0 <= left < right <= 1 and 0 <= top < bottom <= 1):
        raise ValueError("a zone is left, top, right, bottom, in fractions of the frame")
    return corners


def _url(text: str, schemes: tuple[str, ...]) -> str:
    try:
        parts = urlsplit(text)
        if parts.scheme in schemes and parts.hostname and parts.port != 0:
            return parts.scheme + text[len(parts.scheme) :]  # FFmpeg knows lower case only
    except ValueError:
        pass
    raise ValueError(
        f"not a URL of {', '.join(schemes)}; in a password, write / ? # as %2F %3F %23"
    )


def _beside_the_file(path: str | Path, info: ValidationInfo) -> Path:
    return Path(info.context or "") / Path(path).expanduser()


def _position(position: list[float]) -> list[float]:
    latitude, longitude = position
    if abs(latitude) > 90 or abs(longitude) > 180:
        raise ValueError("a position is latitude and longitude, in that order, in degrees")
    return position


def _host_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]+", name):
        raise ValueError("must be a name such as tower.example.org, without https:// or a port")
    return name


def _require_different(names: list[str], things: str) -> None:
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"two {things} are named {twice[0]!r}")


Name = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^\P{Cc}*$")]
Position = Annotated[list[float], Field(min_length=2, max_length=2), AfterValidator(_position)]
Azimuth = Annotated[float, Field(ge=-180, le=360)]  # degrees clockwise from true north
FieldOfView = Annotated[float, Field(gt=0, lt=180)]  # degrees, horizontal
HostName = Annotated[str, AfterValidator(_host_name)]
Zone = Annotated[list[float], Field(min_length=4, max_length=4), AfterValidator(_zone)]
Webhook = Annotated[str, AfterValidator(lambda text: _url(text, ("http", "https")))]


class _Strict(BaseModel):
    model_config = ConfigDict(
        extra="forbid", strict=True, frozen=True, allow_inf_nan=False, hide_input_in_errors=True
    )


class Preset(_Strict):
    """A named view of a camera that turns, recognised by a reference picture."""

    name: Name
    picture: Path = Field(strict=False)
    ignore: list[Zone] = []  # in addition to the camera's
    azimuth: Azimuth | None = None
    fov: FieldOfView | None = None  # by default, the camera's

    @field_validator("name")
    @classmethod
    def _is_not_reserved(cls, name: str) -> str:
        if re.fullmatch(r"view \d+", name):
            raise ValueError("such names are given to views without a preset; choose another")
        return name

    @field_validator("picture")
    @classmethod
    def _exists(cls, picture: Path, info: ValidationInfo) -> Path:
        if not (file := _beside_the_file(picture, info)).is_file():
            raise ValueError("this file does not exist")
        return file


class Rules(_Strict):
    """The settings that turn a camera's detections into events. Times are in seconds."""

    confirm_after: float = Field(DEFAULT_CONFIRM_AFTER, ge=0)
    clear_after: float = Field(60, gt=0)
    blind_after: float = Field(15, gt=0)
    every: float = Field(0, ge=0)  # between single pictures; 0 for a stream
    moving: bool = False
    ignore: list[Zone] = []
    azimuth: Azimuth | None = None
    fov: FieldOfView | None = None
    presets: list[Preset] = Field([], alias="preset")

    def zones(self, view: str | None) -> list[list[float]]:
        """The ignore zones of a view: the camera's, and those of the preset with this name."""
        presets = (preset for preset in self.presets if preset.name == view)
        return self.ignore + [zone for preset in presets for zone in preset.ignore]

    @model_validator(mode="after")
    def _views_are_consistent(self) -> Self:
        _require_different([preset.name for preset in self.presets], "presets")
        if self.moving and (self.presets or self.azimuth is not None):
            raise ValueError("a moving camera can have neither presets nor an azimuth")
        if self.presets and self.azimuth is not None:
            raise ValueError("a camera with presets has no azimuth; set one for each preset")
        views: list[Rules | Preset] = [self, *self.presets]
        if any(view.azimuth is not None and not (view.fov or self.fov) for view in views):
            raise ValueError("azimuth needs fov, the horizontal field of view in degrees")
        return self

    @model_validator(mode="after")
    def _freezing_ends_no_alarm(self) -> Self:
        if self.clear_after <= self.blind_after:
            raise ValueError(
                f"clear_after must exceed blind_after ({self.blind_after:g} s), "
                "or a frozen picture would end an alarm"
            )
        return self


class Camera(Rules):
    """One `[[camera]]` table."""

    name: Name
    source: str = Field(min_length=1, repr=False)
    model: str = bundled.DEFAULT
    threshold: float | dict[str, float] | None = None  # for all classes, or by class
    position: Position | None = None
    certificate: str | None = None  # the SHA-256 fingerprint of a self-signed one

    @property
    def is_local(self) -> bool:
        """Whether the source is a file or a folder."""
        return "://" not in self.source and not _WEBCAM.fullmatch(self.source)

    @property
    def is_file(self) -> bool:
        """Whether the source is a recording, which ends, and not a live camera."""
        return is_recording(self.source)

    @field_validator("certificate")
    @classmethod
    def _is_fingerprint(cls, certificate: str | None) -> str | None:
        if certificate is not None and not re.fullmatch(r"([0-9A-Fa-f]{2}:?){32}", certificate):
            raise ValueError("must be a SHA-256 fingerprint, which has 64 hexadecimal digits")
        return certificate

    @field_validator("source")
    @classmethod
    def _can_be_opened(cls, source: str, info: ValidationInfo) -> str:
        if "://" in source:
            return _url(source, STREAM_SCHEMES)
        if _WEBCAM.fullmatch(source):
            return source
        if not (file := _beside_the_file(source, info)).exists():
            raise ValueError("must be a URL, webcam:DEVICE, or a file or folder that exists")
        return str(file)

    @field_validator("threshold", mode="before")
    @classmethod
    def _scores(cls, threshold: Any) -> Any:
        values = threshold.values() if isinstance(threshold, dict) else [threshold]
        if threshold is None or all(type(v) in (int, float) and 0 <= v <= 1 for v in values):
            return threshold
        raise ValueError("must be a number from 0 to 1, or a table of them such as { smoke = 0.4 }")

    @field_validator("model")
    @classmethod
    def _model_file(cls, model: str, info: ValidationInfo) -> str:
        return str(_beside_the_file(bundled.model_path(model), info))


class WatchSettings(_Strict):
    """The whole of `cameras.toml`."""

    cameras: list[Camera] = Field(alias="camera", min_length=1)
    log: Path = Field(Path("alarms"), strict=False, validate_default=True)
    snapshot_megabytes: float = Field(500, ge=1)
    webhooks: list[Webhook] = Field([], repr=False)
    notify: list[str] = Field([], repr=False)  # Apprise's URLs
    heartbeat: Webhook | None = Field(None, repr=False)
    # For the operator's page:
    recording_megabytes: float | None = Field(None, ge=1)  # by default, as many as for snapshots
    quiet_after_false_alarm: float = Field(3600, gt=0, le=_LONGEST_QUIET)  # seconds
    quiet_after_known_source: float = Field(12 * 3600, gt=0, le=_LONGEST_QUIET)
    page_hosts: list[HostName] = []
    page_password: Annotated[str, Field(min_length=8)] | None = Field(
        default_factory=lambda: os.environ.get("MMFIRE_PAGE_PASSWORD") or None,
        validate_default=True,
        repr=False,
    )

    _log_folder = field_validator("log")(_beside_the_file)

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        _require_different([camera.name for camera in self.cameras], "cameras")
        return self

    @model_validator(mode="after")
    def _a_named_page_has_a_password(self) -> Self:
        if self.page_hosts and not self.page_password:
            raise ValueError("page_hosts lets other machines use the page, so set page_password")
        return self


def read_settings(file: Path) -> WatchSettings:
    """Read and validate a `cameras.toml`. Paths in the file are relative to its folder."""
    try:
        content = tomli.loads(file.read_text("utf-8-sig"))
    except (tomli.TOMLDecodeError, UnicodeDecodeError) as error:
        raise MmfireError(f"{file} is not TOML in UTF-8: {error}") from None
    try:
        return checked(WatchSettings, content, file.parent)
    except MmfireError as error:
        raise MmfireError(f"{file}: {error}") from None


def checked(kind: type[_Model], content: dict[str, Any], folder: Path = Path()) -> _Model:
    """Validate `content` as settings of a `kind`, or raise an error that names each mistake."""
    try:
        return kind.model_validate(content, context=folder)
    except ValidationError as error:
        raise MmfireError("; ".join(map(_mistake, error.errors()))) from None


def default_name(source: str) -> str:
    """A name for a camera. Of a URL it shows only the host, as the path may hold a password."""
    if "://" not in source:
        return Path(source).name or "camera"
    # If another @ follows, the end of the password is not known.
    host = re.fullmatch(r"\w+://(?:[^/?#]*@)?([\w.-]+(?::\d+)?)(?:[/?][^@]*)?", source)
    return host[1] if host else "camera"


def _mistake(error: Any) -> str:
    place = "".join(f" {key + 1}" if isinstance(key, int) else f", {key}" for key in error["loc"])
    problem = _WORDING.get(error["type"], error["msg"].removeprefix("Value error, "))
    return f"{place[2:]}: {problem}" if place else problem


@dataclass
class Timing:
    """All times are in seconds. A live camera updates `interval` as it learns its frame rate."""

    rules: Rules
    confirm_frames: int  # the frames that must show a detection, from the model's card
    interval: float = 0  # between single pictures; 0 for video
    assumed_interval: float = 0  # extends the limits until `interval` has been measured

    @property
    def is_slow(self) -> bool:
        """Whether the camera sends single pictures, and not video."""
        return self.interval > SLOW_GAP

    @property
    def blind_limit(self) -> float:
        """The longest time without a checked frame. One lost picture stays within it."""
        return self.rules.blind_after + 2 * max(self.interval, self.assumed_interval)

    @property
    def wait_limit(self) -> float:
        """The longest that a frame may wait for the model before a short fire could be missed.

        An alarm needs `confirm_frames` frames, so their waits share one budget. A single picture
        may also wait until the next one is due.
        """
        budget = max(_WAIT_BUDGET, _WAIT_SHARE * self.rules.blind_after)
        return budget / self.confirm_frames + max(self.interval, self.assumed_interval)

    @property
    def confirm_after(self) -> float:
        """The time from the first to the last frame with a detection that an alarm needs.

        For single pictures, their number is enough, unless the user asks for longer than one
        interval. A model that confirms by itself then alarms on its first detection.
        """
        seconds = self.rules.confirm_after
        return (
            0 if self.is_slow and seconds <= max(self.interval, DEFAULT_CONFIRM_AFTER) else seconds
        )

    def confirm_after_at(self, gap: float) -> float:
        """`confirm_after` for a picture that came `gap` seconds after the previous one.

        At the start, `interval` is a cautious guess. That must not cancel the user's longer time.
        """
        seconds = self.rules.confirm_after
        is_needed = seconds > DEFAULT_CONFIRM_AFTER and BURST_GAP < gap < seconds / 2
        return seconds if is_needed else self.confirm_after
