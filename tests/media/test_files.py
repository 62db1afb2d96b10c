import os
from pathlib import Path

import pytest

from mmfire.errors import MmfireError
from mmfire.media.files import list_files, list_sources
from mmfire.media.frames import UnreadFrame
from mmfire.media.recordings import read_photo
from tests.helpers import save_image, save_text


@pytest.fixture
def card(tmp_path, monkeypatch):
    """A memory card with one photo, and all that else is found on one."""
    save_image(tmp_path / "DCIM" / "a.jpg")
    for name in ("a.SRT", "a.LRF", "Thumbs.db", ".DS_Store", "b.insv", "c.CR3"):
        save_text(tmp_path / "DCIM" / name, "no picture")
    (tmp_path / "lost+found").mkdir()
    for name, target in (("dead.jpg", "absent"), ("itself", "itself"), ("up", ".")):
        (tmp_path / name).symlink_to(target)
    os.mkfifo(tmp_path / "pipe.jpg")
    scandir = os.scandir

    def refusing(path):  # permissions do not stop root, who often runs tests
        if Path(str(path)).name == "lost+found":
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    return tmp_path


def test_only_side_files_are_passed_over_in_silence(card):
    frames = {path.name: next(read_photo(path)) for path in list_sources(card)}
    assert not isinstance(frames.pop("a.jpg"), UnreadFrame)
    assert set(frames) == {"b.insv", "c.CR3", "dead.jpg", "itself", "lost+found", "pipe.jpg"}
    assert all(name in str(frame.error) for name, frame in frames.items())
    assert "Permission denied" in str(frames["lost+found"].error)


def test_a_data_set_is_listed_past_a_closed_folder(card, caplog):
    names = {path.name for path in list_files(card)}
    assert {"a.jpg", "dead.jpg"} <= names and not {"lost+found", "pipe.jpg"} & names
    assert "lost+found: cannot be read: Permission denied" in caplog.text


def test_a_closed_folder_by_itself_is_an_error(card):
    with pytest.raises(MmfireError, match="Permission denied"):
        list_sources(card / "lost+found")
