import cv2
import numpy as np
import pytest

from mmfire.data import inspection
from mmfire.data.inspection import read_thumbnail
from mmfire.data.loading import load_dataset
from mmfire.media.images import read_header, read_image
from tests.helpers import noise, save_image


def picture(width, height, seed=0):
    pixels = cv2.resize(noise(5, 4, seed), (width, height))
    pixels[:, width // 2 :] = noise(width - width // 2, height, seed)
    return pixels


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_thumbnail_is_the_upright_picture(tmp_path, orientation):
    path = save_image(tmp_path / "a.jpg", picture(1030, 770), orientation)
    grey = cv2.cvtColor(read_image(path), cv2.COLOR_RGB2GRAY)
    expected = cv2.resize(grey, (16, 16), interpolation=cv2.INTER_AREA)
    np.testing.assert_allclose(
        read_thumbnail(path, read_header(path)), expected.astype(int), atol=6
    )


@pytest.mark.parametrize("damage", ["cut", "cut and closed", "zeroed"])
def test_a_damaged_file_is_found(tmp_path, damage):
    whole = save_image(tmp_path / "whole.jpg", picture(1024, 64)).read_bytes()
    ending = {"cut": b"", "cut and closed": whole[-2:], "zeroed": bytes(4096) + whole[-904:]}
    (tmp_path / "cut.jpg").write_bytes(whole[:-5000] + ending[damage])
    dataset = load_dataset([], [tmp_path])
    assert [problem.file for problem in dataset.problems] == [str(tmp_path / "cut.jpg")]
    assert len(dataset) == 1


def test_an_interrupted_check_keeps_what_it_has_decoded(tmp_path, monkeypatch):
    paths = [save_image(tmp_path / f"{seed}.jpg", picture(64, 48, seed)) for seed in range(4)]
    decoded = []

    def read_until_the_third(path, header):
        decoded.append(path)
        if len(decoded) == 3:
            raise KeyboardInterrupt
        return read_thumbnail(path, header)

    monkeypatch.setattr(inspection, "read_thumbnail", read_until_the_third)
    with pytest.raises(KeyboardInterrupt):
        load_dataset([], [tmp_path])
    assert len(load_dataset([], [tmp_path])) == 4
    assert decoded == paths[:3] + paths[2:]


def test_each_image_gets_its_fingerprint_in_any_batch(tmp_path, monkeypatch):
    monkeypatch.setattr(inspection, "_BATCH_BYTES", 5000)
    paths = [save_image(tmp_path / f"{seed}.jpg", picture(64, 48, seed)) for seed in range(11)]
    dataset = load_dataset([], [tmp_path])
    for path, sample in zip(paths, dataset.samples, strict=True):
        thumbnail = read_thumbnail(path, read_header(path)).ravel()
        assert np.corrcoef(thumbnail, sample.fingerprint)[0, 1] == pytest.approx(1)
