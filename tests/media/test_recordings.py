import struct
import sys
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image, TiffImagePlugin

from mmfire.errors import UnreadableImageError, UnsupportedImageError
from mmfire.inference.status import picture_fault
from mmfire.media.frames import UnreadFrame
from mmfire.media.recordings import frame_times, read_photo, read_recording
from tests.helpers import real_data, save_image
from tests.media.pictures import difference, encode_video, landscape, swatches

CELSIUS = np.random.default_rng(0).normal(25, 3, (64, 80)).astype(np.float32)
CELSIUS[10:14, 20:26] = 240


@pytest.mark.parametrize("suffix", [".tif", ".webp", ".png", ".gif", ".mpo"])
def test_every_page_is_read(tmp_path, suffix):
    pages = [swatches(), swatches()[::-1], swatches()[:, ::-1]]
    first, *others = map(Image.fromarray, pages)
    first.save(tmp_path / f"a{suffix}", save_all=True, append_images=others, quality=95)
    frames = list(read_photo(tmp_path / f"a{suffix}"))
    assert [frame.number for frame in frames] == [0, 1, 2]
    assert max(difference(f.pixels(f.size), p) for f, p in zip(frames, pages, strict=True)) <= 4


def test_thumbnails_and_gain_maps_are_not_pages(tmp_path):
    picture, small = Image.fromarray(swatches()), Image.fromarray(swatches(24, 16))
    picture.save(tmp_path / "a.mpo", save_all=True, append_images=[small.convert("L")])
    whole = (tmp_path / "a.mpo").read_bytes()
    (tmp_path / "edited.jpg").write_bytes(whole[: whole.rindex(b"\xff\xd8")])
    with TiffImagePlugin.AppendingTiffWriter(tmp_path / "a.tif", new=True) as file:
        for page, kind in ((small, 1), (picture, 0)):
            page.save(file, "TIFF", tiffinfo={254: kind})
            file.newFrame()
    for name in ("a.mpo", "edited.jpg", "a.tif"):
        assert [frame.size for frame in read_photo(tmp_path / name)] == [(96, 64)]


def dng(rgb):
    """A black thumbnail comes first, and the sensor's mosaic is in a sub-directory."""

    def directory(tags):
        entries = (struct.pack("<HHI4s", tag, *tags[tag]) for tag in sorted(tags))
        return (struct.pack("<H", len(tags)) + b"".join(entries)).ljust(248, b"\0")

    def numbers(values):
        return {tag: (4, 1, struct.pack("<I", value)) for tag, value in values.items()}

    height, width = rgb.shape[:2]
    y, x = np.indices((height, width))
    mosaic = ((rgb[y, x, y % 2 + x % 2] / 255) ** 2.2 * 65535).astype("<u2").tobytes()
    small = numbers({254: 1, 256: 8, 257: 8, 258: 8, 259: 1, 262: 1, 273: 504, 279: 64, 330: 256})
    full = numbers({254: 0, 256: width, 257: height, 258: 16, 259: 1, 262: 32803, 273: 568})
    full |= numbers({277: 1, 278: height, 279: len(mosaic)})
    full |= {33421: (3, 2, b"\2\0\2\0"), 33422: (1, 4, b"\0\1\1\2")}
    small[50706] = 1, 4, b"\1\4\0\0"
    return b"II*\0\x08\0\0\0" + directory(small) + directory(full) + bytes(64) + mosaic


@pytest.mark.parametrize("name", ["a.dng", "a.tif"])
def test_camera_raw_gives_its_full_picture_and_not_its_thumbnail(tmp_path, name):
    (tmp_path / name).write_bytes(dng(swatches(192, 128)))
    (frame,) = read_photo(tmp_path / name)
    red, green, blue = frame.pixels(frame.size)[32, 32]
    assert frame.size == (192, 128) and red > green > blue


def test_a_lazy_jpeg_is_decoded_at_the_size_asked_for_and_still_checked(tmp_path):
    path = save_image(tmp_path / "a.jpg", np.rot90(landscape(643, 481)), orientation=6)
    (whole,), (lazy,) = read_photo(path), read_photo(path, lazy=True)
    assert lazy.size == whole.size == (643, 481)
    np.testing.assert_array_equal(lazy.pixels(lazy.size), whole.pixels(whole.size))
    assert 0 < difference(lazy.pixels((320, 240)), whole.pixels((320, 240))) < 12
    path.write_bytes(path.read_bytes()[:9000] + b"\xff\xd9")
    with pytest.raises(UnreadableImageError, match="damaged"):
        lazy.pixels((80, 60))


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("a.tif", CELSIUS),
        ("kelvin.tif", CELSIUS + 273.15),
        ("a_temp_f.tiff", CELSIUS * 1.8 + 32),
        ("centikelvin.tif", (100 * (CELSIUS + 273.15)).round().astype(np.uint16)),
    ],
)
def test_temperature_tiffs_give_degrees_celsius(tmp_path, name, stored):
    Image.fromarray(stored).save(tmp_path / name)
    (frame,) = read_photo(tmp_path / name)
    np.testing.assert_allclose(frame.temperatures, CELSIUS, atol=0.02)
    assert frame.pixels(frame.size)[12, 22, 0] == 255


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("reflectance.tif", CELSIUS / 300),
        ("heights.tif", CELSIUS + 900),
        ("dem.tif", CELSIUS),
        ("counts.tif", (7000 + 20 * CELSIUS).astype(np.uint16)),
        ("empty.tif", CELSIUS * np.nan),
    ],
)
def test_other_measurements_are_not_taken_for_temperatures(tmp_path, name, stored):
    Image.fromarray(stored).save(tmp_path / name)
    (unread,) = read_photo(tmp_path / name)
    assert isinstance(unread.error, UnsupportedImageError)


@pytest.mark.parametrize(
    ("package", "segments"),
    [
        ("flyr", b"\xff\xe1\0\x08FLIR\0\1"),
        ("dji-thermal-cli", 11 * (b"\xff\xe3\xff\xfe" + bytes(65532))),
    ],
    ids=["FLIR", "DJI"],
)
def test_a_radiometric_jpeg_needs_its_converter(tmp_path, monkeypatch, package, segments):
    path = save_image(tmp_path / "ridge.jpg", landscape(160, 128))
    path.write_bytes(b"\xff\xd8" + segments + path.read_bytes()[2:])
    monkeypatch.setitem(sys.modules, package.replace("-", "_"), None)
    (unread,) = read_photo(path)
    assert f"pip install {package}" in str(unread.error)
    measured = SimpleNamespace(celsius=CELSIUS, temperature=CELSIUS)
    converter = SimpleNamespace(unpack=lambda _: measured, measure=lambda _: measured)
    monkeypatch.setitem(sys.modules, package.replace("-", "_"), converter)
    (frame,) = read_photo(path)
    assert frame.size == (160, 128) and frame.temperatures.max() == 240


def test_no_real_thermal_photo_passes_for_a_visible_one_even_without_its_tags():
    for path in real_data("thermal").glob("*.[jJ]*"):
        (frame,) = read_photo(path)
        assert isinstance(frame, UnreadFrame) or frame.temperatures is not None
        image = Image.open(path)
        small = cv2.resize(np.asarray(image.convert("RGB")), (320, 256), interpolation=3)
        assert "thermal" in picture_fault(small, image.size, ["colour", "grey"]), path.name


@pytest.mark.parametrize(
    ("name", "is_thermal"),
    [
        ("DJI_0001_T_ridge.MP4", True),
        ("DJI_0004_T (1).MP4", True),
        ("copy of dji_20240701120000_0003_t.mp4", True),
        ("DJI_0001_Town.MP4", False),
        ("DJI_0001_W.MP4", False),
    ],
)
def test_a_drones_thermal_video_is_known_by_its_name(tmp_path, name, is_thermal):
    (frame,) = read_recording([encode_video(tmp_path / name, [swatches()])])
    assert isinstance(frame, UnreadFrame) == is_thermal


@pytest.mark.parametrize(
    ("names", "times"),
    [
        (["2024-06-30_23-59-30", "2024-07-01_00-00-30", "2024-07-01_00-02-00"], [0, 60, 150]),
        (["192.168.1.64_01_20240701123005123_TIMING", "192.168.1.64_01_20240701123015"], [0, 10]),
        (["cam2 2024.07.01 at 12.30", "cam2 2024.07.01 at 12.32"], [0, 120]),
        (["1465063200_-02400", "1465063260_-02340"], [0, 60]),
        (["1465063200000", "1465063200250"], [0, 0.25]),
        (["20240701T123005_1", "20240701T123005_2", "20240701T123006_1"], [0, 0.5, 1]),
        (["20240701_1230", "20240701_1231", "latest"], [0, 60, 60.5]),
        (["000", "001"], None),
        (["20240701_0001", "20240701_0002"], None),
        (["frame_20240701_000001", "frame_20240701_000002", "frame_20240701_000003"], None),
        (["20240701_123005_1", "20240701_123005_2"], None),
        (["20240701_1230_1", "20240701_1230_2", "20240701_1330_1", "20240701_1330_2"], None),
        (["a_20240701_1231", "b_20240701_1230"], None),
    ],
)
def test_times_in_names(names, times):
    assert frame_times([Path(f"{name}.jpg") for name in names]) == times


def test_times_in_tags(tmp_path):
    for minute in (1, 3):
        exif = Image.Exif()
        tags = exif.get_ifd(ExifTags.IFD.Exif)
        tags[ExifTags.Base.DateTimeOriginal] = f"2024:07:01 12:0{minute}:00"
        Image.new("RGB", (8, 8)).save(tmp_path / f"IMG_{minute}.jpg", exif=exif)
    assert frame_times(sorted(tmp_path.iterdir())) == [0, 120]
