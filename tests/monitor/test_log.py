import pytest

from mmfire.errors import MmfireError
from mmfire.monitor import log as log_module
from mmfire.monitor.log import AlarmLog, Event
from tests.helpers import noise, save_text


@pytest.mark.parametrize("tail", ['{"version": 1, "ki', "\0" * 40], ids=["kill", "power cut"])
def test_the_log_survives_a_torn_line(tail, tmp_path):
    log = AlarmLog(tmp_path, 1)
    first = log.append(Event("blind", "mast", "cannot see"))
    log.file.write_text(log.file.read_text() + tail)
    second = AlarmLog(tmp_path, 1).append(Event("blind_ended", "mast", "sees again", first.id))
    assert AlarmLog(tmp_path, 1).events == [first, second]


@pytest.mark.parametrize("text", ["my notes", '{"version": 99}\n'])
def test_another_file_is_left_alone(text, tmp_path):
    file = save_text(tmp_path / "alarms.jsonl", text)
    with pytest.raises(MmfireError, match=r"alarms\.jsonl"):
        AlarmLog(tmp_path, 1)
    assert file.read_text() == text


def test_old_snapshots_make_room_across_restarts(tmp_path):
    users = save_text(tmp_path / "snapshots" / "mine.jpg", "not the log's")
    for _ in range(12):
        log = AlarmLog(tmp_path, 1)
        log.append(Event("alarm", "mast", "fire"), noise(500, 500))
    kept = [bool(log.snapshot(event)) for event in log.events]
    assert kept == sorted(kept) and kept[-2] and users.exists()
    assert sum(file.stat().st_size for file in users.parent.iterdir()) <= 1e6


def test_old_events_make_room_but_open_ones_stay(tmp_path, monkeypatch):
    monkeypatch.setattr(log_module, "MOST_EVENTS", 10)
    log = AlarmLog(tmp_path, 1)
    burning = log.append(Event("alarm", "mast", "fire"), noise())
    for _ in range(20):
        alarm = log.append(Event("alarm", "mast", "fire"), noise())
        log.append(Event("alarm_ended", "mast", "gone", alarm.id))
        log.trim(delivered=log.last_number)
    log.append(Event("blind_ended", "mast", "sees again", "an alert"))
    log = AlarmLog(tmp_path, 1)
    assert len(log.events) <= 12 and log.last_number == 42 and log.still_open() == [burning]
    assert {*(tmp_path / "snapshots").iterdir()} == {*map(log.snapshot, log.events)} - {None}


def test_what_is_undelivered_stays_however_full_the_log(tmp_path, monkeypatch):
    monkeypatch.setattr(log_module, "MOST_EVENTS", 10)
    log = AlarmLog(tmp_path, 1)
    for _ in range(20):
        alarm = log.append(Event("alarm", "mast", "fire"))
        log.append(Event("alarm_ended", "mast", "gone", alarm.id))
        log.trim(delivered=4)
    assert [event.number for event in log.events] == list(range(5, 41))
