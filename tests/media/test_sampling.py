import numpy as np
import pytest

from mmfire.media.frames import Frame, UnreadFrame
from mmfire.media.recordings import sample_video
from mmfire.media.video import read_video, read_video_sparsely
from tests.media.pictures import encode_video, landscape

GROUND, WIDTH = landscape(900, 96), 160
OPEN_GOP = {"x265-params": "keyint=15:scenecut=0:log-level=none", "preset": "ultrafast"}


def flight(path, lefts, rate=30, codec="libx264", options=None):
    options = options or {"g": "30", "sc_threshold": "0", "preset": "veryfast"}
    return encode_video(path, [GROUND[:, x : x + WIDTH] for x in lefts], rate, codec, options)


def kept(frames):
    return [frame.number for frame in frames if isinstance(frame, Frame)]


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", None),
        ("long.mkv", "libx264", {"g": "250", "preset": "veryfast"}),
        ("intra.mov", "libx264", {"g": "1", "preset": "ultrafast"}),
        ("open.mp4", "libx265", OPEN_GOP),
        ("a.ts", "libx264", None),
        ("a.avi", "mpeg4", {"bf": "2"}),
    ],
)
def test_sampling_keeps_numbers_times_and_pixels_and_follows_speed(tmp_path, name, codec, options):
    lefts = np.cumsum([0] * 60 + [3] * 45 + [0] * 45)  # hover, fly, hover
    video = flight(tmp_path / name, lefts, codec=codec, options=options)
    every, sampled = list(read_video(video)), list(sample_video(video))
    assert [(f.number, f.time) for f in sampled] == [(f.number, f.time) for f in every]
    numbers = kept(sampled)
    assert numbers[0] == 0 and numbers[-1] == 149 and len(numbers) <= 12
    assert np.diff(numbers).max() <= 63 and np.diff(lefts[numbers]).max() <= 0.22 * WIDTH
    for number in numbers:
        size = every[number].size
        np.testing.assert_array_equal(sampled[number].pixels(size), every[number].pixels(size))


def test_only_key_frames_are_decoded_while_they_overlap(tmp_path):
    decoded = kept(read_video_sparsely(flight(tmp_path / "a.mp4", np.arange(95) // 2)))
    assert decoded == [0, 30, 60, 90, 91, 92, 93, 94]


def test_a_time_lapse_loses_no_frame(tmp_path):
    assert kept(sample_video(flight(tmp_path / "a.mp4", [0] * 8, rate=1))) == [*range(8)]
    assert kept(sample_video(flight(tmp_path / "b.mp4", [0] * 8), fps=0.1)) == [*range(8)]


def test_a_cut_off_video_is_still_reported(tmp_path):
    video = flight(tmp_path / "a.mkv", range(120))
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    *frames, last = sample_video(video)
    assert kept(frames) and isinstance(last, UnreadFrame) and "cut off" in str(last.error)
