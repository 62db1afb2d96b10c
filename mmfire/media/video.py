"""Decoding video files and live streams to frames, and writing video files, with PyAV."""

import heapq
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache, partial
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, NamedTuple, Protocol, cast

import av
import numpy as np
from av.container import InputContainer
from av.format import Flags
from av.sidedata.sidedata import SideDataContainer
from av.video.reformatter import Colorspace, VideoReformatter
from av.video.stream import VideoStream

from mmfire.errors import UnreadableImageError
from mmfire.files import atomic_write
from mmfire.media.color import D_LOG, ColorEncoding, to_srgb
from mmfire.media.files import check_readable
from mmfire.media.frames import UNTIMED_FPS, Frame, Size, SkippedFrame
from mmfire.media.images import MAX_PIXELS
from mmfire.media.motion import thumbnail
from mmfire.media.sampling import SHORTEST_GAP, gap_is_short, overlap_is_enough
from mmfire.media.truncation import CutKeyFrameDetector, ends_midway

# FFmpeg goes by content, and would follow a playlist named clip.avi to other files and hosts.
_CONTAINERS = (
    "mov,matroska,avi,mpeg,mpegts,mpegvideo,mxf,asf,flv,ogg,dv,ivf,yuv4mpegpipe,"
    "h264,hevc,m4v,dhav,mjpeg,jpeg_pipe"
)
_ONE_FRAME_PER_PACKET = "mov", "matroska"  # so that frames can be counted without decoding them
_MOST_PACKETS_HELD = 128
# A title that is not UTF-8 must not stop a video. From 19 on, PyAV sees to that and has no option.
_ANY_METADATA: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__ < "19" else {}
_TICK = Fraction(1, 90_000)
_UNTIMED_TICKS = round(1 / (UNTIMED_FPS * _TICK))
_UNTAGGED, _BT601 = 2, 6  # code points of a YUV matrix
_D_LOG_IN_SRT = re.compile(rb"color_md\s*:\s*d[_-]?log\s*[],]", re.IGNORECASE)
_D_LOG_BLACK = 16  # of 255; the curve starts at 24
_ROTATION, _MIRRORED = "mmfire_rotation", "mmfire_mirrored"  # keys of a stream's metadata
_USUAL_KEY_CHANGE = 0.15  # of a key frame's size; wide, because a drone's view keeps changing


class DecodedFrame(NamedTuple):
    """One step of `decode`. `picture` is None in the place of a packet that does not decode."""

    picture: av.VideoFrame | None
    damaged: bool  # it is incomplete, or was predicted from a picture that is


class PacketSource(Protocol):
    """An open container, or something that passes on a choice of its packets."""

    def demux(self) -> Iterator[av.Packet]:
        """The packets, in the order of decoding."""


def open_input(source: str, **options: Any) -> InputContainer:
    """Open a file or an address with PyAV, which takes the `options`."""
    # An old torchvision sends FFmpeg's log through Python, and closing a decoder then deadlocks.
    av.logging.set_level(None)
    return av.open(source, "r", **options, **_ANY_METADATA)


def video_stream(container: InputContainer) -> VideoStream | None:
    """The container's main video stream, if it has one that can be decoded."""
    stream = container.streams.best("video")
    return stream if isinstance(stream, VideoStream) and stream.codec_context else None


def decode(
    container: PacketSource,
    stream: VideoStream,
    on_packet: Callable[[av.Packet], None] | None = None,
    cuts: CutKeyFrameDetector | None = None,
) -> Iterator[DecodedFrame]:
    """Decode a file or a live stream, and say which pictures are damaged.

    Damage lasts until the next whole key frame. `on_packet` is called with each packet of every
    stream before it is decoded, and may raise an error to stop. `cuts` tests H.265 key frames.
    """
    return _Decoder(stream, cuts).decode(_packets(container, stream, on_packet))


def to_frame(
    picture: av.VideoFrame,
    stream: VideoStream,
    source: str = "",
    number: int = 0,
    time: float | None = None,
    encoding: ColorEncoding | None = None,
) -> Frame:
    """A decoded picture as an upright sRGB frame with square pixels.

    Pixels are converted only when asked for, in any thread, also after the container is closed.
    `encoding` replaces what the picture's tags say of its colours.
    """
    # Pixels that are not square are stretched, never squeezed, so that no detail is lost.
    aspect = stream.sample_aspect_ratio or 1
    width, height = round(picture.width * max(aspect, 1)), round(picture.height / min(aspect, 1))
    turns = round((picture.rotation or int(stream.metadata.get(_ROTATION, 0))) / 90) % 4
    size = (height, width) if turns % 2 else (width, height)
    encoding = encoding or ColorEncoding(picture.color_primaries, picture.color_trc)
    pixels = partial(_upright_srgb, picture, turns, _MIRRORED in stream.metadata, encoding)
    return Frame(source, size, pixels, number, time)


def read_video(path: Path) -> Iterator[Frame]:
    """Every frame that decodes. If any was damaged or is missing, an error follows the last."""
    return cast(Iterator[Frame], _read(path, sparse=False))


def read_video_sparsely(path: Path) -> Iterator[Frame | SkippedFrame]:
    """Like `read_video`, but what `sample_frames` would not need is, if possible, not decoded."""
    return _read(path, sparse=True)


def read_comment(path: Path) -> str | None:
    """The comment in a video file's tags."""
    with _open_file(path) as container:
        return container.metadata.get("comment")


def _read(path: Path, sparse: bool) -> Iterator[Frame | SkippedFrame]:
    with _open_file(path) as container:
        yield from _frames(container, path, sparse)


@contextmanager
def _open_file(path: Path) -> Iterator[InputContainer]:
    check_readable(path)
    try:
        options = {"format_whitelist": _CONTAINERS}
        with open_input(f"file:{path}", options=options) as container:
            yield container
    except av.FFmpegError as error:
        cause = error.strerror if isinstance(error, OSError) else "not a video, or a damaged one"
        raise UnreadableImageError(f"{path}: cannot be read: {cause}") from error


def _frames(container: InputContainer, path: Path, sparse: bool) -> Iterator[Frame | SkippedFrame]:
    if (stream := video_stream(container)) is None:
        raise UnreadableImageError(f"{path}: holds no video that can be decoded")
    stream.codec_context.thread_type = "AUTO"
    clock = _Clock(container, stream)
    sparse &= container.format.name.startswith(_ONE_FRAME_PER_PACKET)
    cuts = CutKeyFrameDetector(stream, _USUAL_KEY_CHANGE)
    decoder = (_SparseDecoder if sparse else _Decoder)(stream, cuts)
    count, damaged_at, encoding = 0, None, None
    for picture, damaged in decoder.decode(_packets(container, stream, clock.note)):
        if damaged_at is None and damaged:
            damaged_at = count
        if picture is None:
            continue
        for stamp in decoder.skipped_before(picture.pts):
            if count:
                yield SkippedFrame(str(path), count, clock.seconds(stamp))
                count += 1
        if not count:  # colours that cannot be converted fail here too, not in the caller
            encoding = _log_encoding(path, to_frame(picture, stream).pixels((64, 64)))
        frame = to_frame(picture, stream, str(path), count, clock.read(picture, count), encoding)
        yield replace(frame, damaged=damaged)
        count += 1
    if not count:
        raise UnreadableImageError(f"{path}: none of its frames can be decoded")
    for number, stamp in enumerate(decoder.skipped_before(None), count):
        yield SkippedFrame(str(path), number, clock.seconds(stamp))
    if missing := clock.seconds_missing(count):
        raise UnreadableImageError(f"{path}: cut off; the last {missing:.1f} s are missing")
    if clock.ends_in_a_packet or ends_midway(path, container.format.name):
        raise UnreadableImageError(f"{path}: cut off, after {count} frames")
    if damaged_at is not None:
        raise UnreadableImageError(f"{path}: damaged, first at about frame {damaged_at}")


def _packets(
    container: PacketSource, stream: VideoStream, on_packet: Callable[[av.Packet], None] | None
) -> Iterator[av.Packet]:
    for packet in container.demux():
        if on_packet:
            on_packet(packet)
        if packet.stream is stream and packet.size:
            yield packet


class _Decoder:
    """Decodes every packet, and keeps track of damage."""

    def __init__(self, stream: VideoStream, cuts: CutKeyFrameDetector | None) -> None:
        self.stream, self.cuts, self.damaged = stream, cuts, False
        self.failed: av.Packet | None = None  # the last key frame that did not decode whole
        options: dict[str, Any] = {"max_pixels": str(MAX_PIXELS)}
        # These two would otherwise fill in a missing part without flagging the picture.
        if stream.codec_context.name in ("mjpeg", "hevc"):
            options["err_detect"] = "explode"
        stream.codec_context.options = options

    def decode(self, packets: Iterable[av.Packet]) -> Iterator[DecodedFrame]:
        return self._feed(chain(packets, [None]))

    def skipped_before(self, stamp: int | None) -> Iterator[int]:
        """The timestamps of the frames that were left undecoded before `stamp`, or the end."""
        return iter(())

    def _feed(self, packets: Iterable[av.Packet | None]) -> Iterator[DecodedFrame]:
        """None stands for the end, and brings out the pictures that the decoder still holds."""
        for packet in packets:
            if packet is not None and self.cuts and self.cuts.is_cut(packet):
                self.failed = packet
            try:
                pictures = self.stream.decode(packet)
            except av.FFmpegError:
                self.damaged = True
                self.failed = packet if packet is not None and packet.is_keyframe else self.failed
                yield DecodedFrame(None, True)
                continue
            for picture in pictures:
                picture.time_base = picture.time_base or self.stream.time_base
                if picture.rotation:  # H.264 and HEVC may state it only with key frames
                    self.stream.metadata[_ROTATION] = str(picture.rotation)
                if picture.key_frame and _is_mirrored(picture):
                    self.stream.metadata[_MIRRORED] = "yes"
                if picture.key_frame:  # HEVC gives out even one that failed, and does not flag it
                    self.damaged = self.failed is not None and self.failed.pts == picture.pts
                    self.failed = None if self.damaged else self.failed
                self.damaged |= picture.is_corrupt
                yield DecodedFrame(picture, self.damaged)


class _SparseDecoder(_Decoder):
    """Decodes only key frames where they are dense and overlap enough.

    Elsewhere it leaves out the frames that no other frame is predicted from.
    """

    def __init__(self, stream: VideoStream, cuts: CutKeyFrameDetector) -> None:
        super().__init__(stream, cuts)
        self.tick = float(stream.time_base or 0)
        self.stamps: list[int] = []  # a heap of the frames that have not come out

    def decode(self, packets: Iterable[av.Packet]) -> Iterator[DecodedFrame]:
        key, start = None, None  # the group's first picture if it is decoded, and its timestamp
        for group, following in pairwise(chain(self._groups(packets), [[]])):
            for packet in group:
                if packet.pts is not None and not packet.is_discard:
                    heapq.heappush(self.stamps, packet.pts)
            start = group[0].pts if group[0].is_keyframe else start
            ends = not following or following[0].is_keyframe
            next_key = None
            if following and ends and group[0].is_keyframe and self._dense(group, following[0]):
                key, next_key = key or self._key(group[0]), self._key(following[0])
            if key and next_key and overlap_is_enough(key[1], next_key[1]):
                yield DecodedFrame(key[0], False)
            else:
                # Slow video has no frames to spare, and the last ones show ground that is new.
                spare = following and self._seconds(group[0], following[0]) < len(group) / 10
                self.stream.codec_context.skip_frame = "NONREF" if spare else "DEFAULT"
                # Frames that are shown before a key frame may be predicted from the group before.
                yield from self._feed(p for p in group if (p.pts or 0) >= (start or p.pts or 0))
                if ends:
                    yield from self._finish()
            key = next_key

    def skipped_before(self, stamp: int | None) -> Iterator[int]:
        while self.stamps and (stamp is None or self.stamps[0] <= stamp):
            if (earlier := heapq.heappop(self.stamps)) != stamp:
                yield earlier

    def _groups(self, packets: Iterable[av.Packet]) -> Iterator[list[av.Packet]]:
        """Runs of packets from one key frame to another. A long run comes in several parts."""
        group: list[av.Packet] = []
        for packet in packets:
            is_next = (
                group and packet.is_keyframe and self._seconds(group[0], packet) >= SHORTEST_GAP
            )
            if is_next or len(group) == _MOST_PACKETS_HELD:
                yield group
                group = []
            group.append(packet)
        if group:
            yield group

    def _seconds(self, first: av.Packet, second: av.Packet) -> float:
        return ((second.pts or 0) - (first.pts or 0)) * self.tick

    def _dense(self, group: list[av.Packet], next_key: av.Packet) -> bool:
        seconds = self._seconds(group[0], next_key)
        return seconds > 0 and gap_is_short(seconds, len(group))

    def _key(self, packet: av.Packet) -> tuple[av.VideoFrame, np.ndarray] | None:
        """The picture of a key frame and its thumbnail, if it decodes whole."""
        match [*self._feed([packet]), *self._finish()]:
            case [DecodedFrame(av.VideoFrame() as picture, False)]:
                return picture, thumbnail(to_frame(picture, self.stream))
        return None

    def _finish(self) -> Iterator[DecodedFrame]:
        yield from self._feed([None])
        self.stream.codec_context.flush_buffers()


def _is_mirrored(picture: av.VideoFrame) -> bool:
    """Whether its display matrix swaps top and bottom, before it turns the picture."""
    # `picture.side_data` would make a reference cycle, which keeps large pictures in memory.
    with suppress(KeyError, ValueError):  # it has no matrix, or side data that PyAV does not know
        side_data: Any = SideDataContainer(picture)  # type: ignore[call-arg]
        matrix = np.frombuffer(bytes(side_data["DISPLAYMATRIX"]), np.int32)
        return bool(np.linalg.det(matrix.reshape(3, 3)[:2, :2]) < 0)
    return False


def _log_encoding(path: Path, first_pixels: np.ndarray) -> ColorEncoding | None:
    """DJI's videos do not say that they are D-Log; only the SRT file beside them does."""
    if np.percentile(first_pixels.max(axis=2), 1) < _D_LOG_BLACK:  # it was converted already
        return None
    for suffix in (".SRT", ".srt"):
        with suppress(OSError, UnreadableImageError):
            check_readable(path.with_suffix(suffix))
            with path.with_suffix(suffix).open("rb") as subtitles:
                return D_LOG if _D_LOG_IN_SRT.search(subtitles.read(4096)) else None
    return None


@lru_cache(32)
def _reformatter(thread: int, size: Size) -> VideoReformatter:
    """One for each thread and size: it is not thread-safe, and setting it up takes time."""
    return VideoReformatter()


def _upright_srgb(
    picture: av.VideoFrame, turns: int, mirrored: bool, encoding: ColorEncoding, size: Size
) -> np.ndarray:
    # FFmpeg takes all untagged video for BT.601. Players take HD for BT.709, as cameras mean it.
    is_hd = picture.width * picture.height > 1024 * 576
    untagged_hd = is_hd and picture.colorspace == _UNTAGGED and not picture.format.is_rgb
    converted = _reformatter(threading.get_ident(), size).reformat(
        picture,
        *(size[::-1] if turns % 2 else size),
        "rgb24" if encoding.is_srgb else "rgb48le",
        src_colorspace=Colorspace.ITU709 if untagged_hd else None,
        interpolation="AREA",
        threads=1,
    )
    rgb = converted.to_ndarray() if encoding.is_srgb else to_srgb(converted.to_ndarray(), encoding)
    return np.ascontiguousarray(np.rot90(rgb[::-1] if mirrored else rgb, turns))


class _Clock:
    """Times from timestamps; the rate in a header is often false."""

    def __init__(self, container: InputContainer, stream: VideoStream) -> None:
        self.is_avi = container.format.name == "avi"
        self.tick = float(stream.time_base or 0)
        self.promised_end = ((container.start_time or 0) + (container.duration or 0)) / av.time_base
        if container.format.name.startswith(("matroska", "flv", "asf")):  # theirs count from 0
            self.promised_end = (container.duration or 0) / av.time_base
        elif self.is_avi:  # FFmpeg shortens the duration of one that is cut off
            self.promised_end = stream.frames * self.tick if stream.frames < 2**30 else 0
        self.is_raw = Flags.no_timestamps in Flags(container.format.flags)
        self.is_raw |= container.format.name == "jpeg_pipe"  # how most MJPEG is recognised
        self.stated_rate = stream.codec_context.framerate
        self.reached, self.ends_in_a_packet = 0.0, False
        self.first: int | None = None
        self.end: int | None = None

    def read(self, frame: av.VideoFrame, number: int) -> float | None:
        if self.is_raw:  # it may state a rate; where it does not, FFmpeg makes one up
            return float(number / self.stated_rate) if self.stated_rate else None
        # AVI stores no times of showing, and FFmpeg's guesses at them come out of order.
        stamp = frame.dts if self.is_avi else frame.pts
        stamp = self.end if stamp is None else stamp
        if stamp is None:
            return None
        self.first = stamp if self.first is None else self.first
        self.end = stamp + (frame.duration or 0)
        return self.seconds(stamp)

    def seconds(self, stamp: int) -> float:
        return (stamp - (self.first or 0)) * self.tick

    def note(self, packet: av.Packet) -> None:
        """Of any stream: sound may go on after the picture."""
        if packet.size:  # the empty ones only flush the decoder
            self.ends_in_a_packet = packet.is_corrupt
        stamp = packet.dts if packet.pts is None else packet.pts
        if stamp is not None and packet.time_base:
            end = (stamp + (packet.duration or 0)) * float(packet.time_base)
            self.reached = max(self.reached, end)

    def seconds_missing(self, frames: int) -> float:
        if self.first is None or self.end is None:
            return 0
        missing, gap = (
            self.promised_end - self.reached,
            (self.end - self.first) * self.tick / frames,
        )
        return missing if missing > max(1, 2 * gap) else 0


@contextmanager
def write_video(
    path: Path, comment: str | None = None
) -> Iterator[Callable[[np.ndarray, float | None], None]]:
    """Yields a function that takes RGB pixels and their time. All frames get the first's size."""
    with atomic_write(path) as file, av.open(file, "w", format="mp4") as container:
        container.metadata.update({"comment": comment} if comment else {})
        stream = container.add_stream("libx264", options={"preset": "veryfast", "crf": "21"})
        encoder = stream.codec_context
        stream.time_base = encoder.time_base = _TICK
        encoder.colorspace = _BT601  # what PyAV converts RGB with; untagged HD means BT.709
        last, offset = None, 0

        def write(rgb: np.ndarray, time: float | None) -> None:
            nonlocal last, offset
            height, width = rgb.shape[:2]
            rgb = np.pad(rgb, ((0, height % 2), (0, width % 2), (0, 0)), "edge")
            if last is None:
                encoder.height, encoder.width = rgb.shape[:2]
                last = -_UNTIMED_TICKS
            stamp = last + _UNTIMED_TICKS if time is None else round(time / _TICK) + offset
            if stamp < last - 1 / _TICK:  # the source's clock started again
                offset, stamp = offset + last - stamp, last
            last = max(stamp, last + 1)
            frame = av.VideoFrame.from_ndarray(rgb, "rgb24")
            frame.pts, frame.time_base = last, _TICK
            container.mux(stream.encode(frame))

        yield write
        container.mux(stream.encode())
