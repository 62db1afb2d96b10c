import pytest

from mmfire.files import atomic_write, write_text


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    write_text(tmp_path / "a.txt", "old")
    with pytest.raises(KeyboardInterrupt), atomic_write(tmp_path / "a.txt") as stream:
        stream.write(b"half")
        raise KeyboardInterrupt
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("a.txt", "old")]


def test_a_long_output_can_keep_its_finished_part(tmp_path):
    with pytest.raises(KeyboardInterrupt), atomic_write(tmp_path / "a", keep_part=True) as stream:
        stream.write(b"line")
        raise KeyboardInterrupt
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"a.partial": "line"}
