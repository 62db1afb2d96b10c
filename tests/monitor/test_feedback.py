import shutil
from dataclasses import replace
from datetime import datetime, timedelta, timezone

import numpy as np
import pytest

from mmfire.monitor import delivery, feedback, log
from mmfire.monitor.feedback import AlarmRecord, alarm_records, verdict_event
from mmfire.monitor.log import AlarmLog, Event, read_events, timestamp
from tests.helpers import ROOT
from tests.monitor.page.rig import SPOT, tower
from tests.monitor.rig import logged, wait_until
from tests.monitor.servers import Receiver


def kinds(events):
    return [event.kind for event in events]


def hours_later(monkeypatch, hours):
    class Later(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone) + timedelta(hours=hours)

    monkeypatch.setattr(feedback, "datetime", Later)


@pytest.mark.parametrize(("verdict", "hours"), [("false_alarm", 1), ("known_source", 12)])
def test_a_dismissed_spot_stays_quiet_for_its_time_across_a_restart(
    verdict, hours, tmp_path, monkeypatch
):
    with tower(tmp_path) as mast:
        alarm = mast.alarm()
        mast.judge(alarm, verdict)
    with tower(tmp_path) as mast:
        assert mast.get("api/status")["alarms"][0]["verdict"] == verdict
        ends = [event for event in mast.show(SPOT, 8) if event.kind.startswith("alarm")]
        assert [(end.ends, end.message) for end in ends] == [
            (alarm.id, "dismissed by the operator")
        ]
        hours_later(monkeypatch, hours - 0.1)
        assert not mast.show((42, 38, 53, 50), 4)  # it drifts a little
        hours_later(monkeypatch, hours + 0.1)
        assert kinds(mast.show(SPOT, 3)) == ["alarm"]


def test_a_plume_that_outgrows_a_quiet_spot_alarms_again_and_so_does_another_place(tmp_path):
    with tower(tmp_path) as mast:
        first = mast.alarm()
        mast.judge(first, "false_alarm")
        end, grown = mast.show((40, 20, 50, 50), 3)
        assert (end.ends, grown.kind) == (first.id, "alarm")
        # It shrinks back into the quiet spot, where it is still the fire of an open alarm.
        assert not mast.show(SPOT, 8)
        assert mast.alarm((80, 80, 90, 90)).place[0] == pytest.approx(0.8)


def test_a_quiet_spot_is_for_one_class():
    spot = feedback.QuietSpot("id", "Smoke", [0.2, 0.2, 0.6, 0.6], "")
    inside = np.array([0.3, 0.3, 0.4, 0.4])
    assert spot.covers(inside, "smoke") and not spot.covers(inside, "fire")


def test_undo_brings_the_same_alarm_back(tmp_path):
    with tower(tmp_path) as mast:
        alarm = mast.alarm()
        mast.judge(alarm, "false_alarm")
        assert not mast.show(SPOT, 4)
        undone = mast.judge(alarm, "undone")
        assert (undone["verdict"], undone["open"], undone["quiet_until"]) == (None, True, None)
        assert not mast.show(SPOT, 8)  # it neither ends nor is raised again
        (end,) = mast.show(None, 8)
        assert end.ends == alarm.id and "no longer seen" in end.message


def test_verdicts_reach_the_destinations_once_and_end_nothing(tmp_path):
    with Receiver() as crew, tower(tmp_path, webhooks=[crew.url]) as mast:
        alarm = mast.alarm()
        for verdict in ("undone", "fire", "fire", "undone"):
            mast.judge(alarm, verdict)
        wait_until(lambda: len(crew.received) == 3)
        assert mast.watch.log.still_open() == [alarm]
        sent = crew.received[:]
    assert [event.get("verdict") for event in sent] == [None, "fire", "undone"]
    assert [event.id for event in logged(tmp_path, "verdict")] == [e["id"] for e in sent[1:]]
    for event in sent[1:]:
        assert event["alarm"] == alarm.id and not {"ends", "box", "snapshot_jpeg"} & event.keys()
        assert event["version"] == 1 and {"number", "camera", "time", "message"} <= event.keys()


def test_an_older_receiver_that_refuses_verdicts_still_gets_alarms(tmp_path, monkeypatch):
    monkeypatch.setattr(delivery, "_FIRST_PAUSE", 0.01)
    monkeypatch.setattr(delivery, "_LONG_PAUSE", 0.02)
    with Receiver() as crew, tower(tmp_path, webhooks=[crew.url]) as mast:
        crew.refused_kinds, alarm = ("verdict",), mast.alarm()
        for verdict in ("false_alarm", "undone"):
            mast.judge(alarm, verdict)
        mast.alarm((80, 80, 90, 90))
        wait_until(lambda: len(crew.received) == 2 and crew.refused >= 6)
        assert not mast.watch.queue.is_stuck  # so the heartbeat goes on
        crew.refused_kinds = ()
        wait_until(lambda: mast.watch.queue.is_empty)
        sent = [event.get("verdict", event["kind"]) for event in crew.received]
    assert sent == ["alarm", "alarm", "false_alarm", "undone"]


def test_judging_an_old_alarm_or_one_of_a_moving_camera_silences_nothing(tmp_path):
    alarm = Event("alarm", "mast", "", label="fire", place=[0.4, 0.4, 0.5, 0.5])
    end = replace(alarm.ending(""), time=timestamp(datetime.now(timezone.utc) - timedelta(hours=2)))
    assert verdict_event(AlarmRecord(alarm, end), "false_alarm", 3600).quiet_until is None
    assert verdict_event(AlarmRecord(alarm, end), "known_source", 3 * 3600).quiet_until
    with tower(tmp_path, {"moving": True}) as drone:
        assert drone.judge(drone.alarm(), "false_alarm")["quiet_until"] is None


def test_the_alarms_of_a_log_from_0_2_0_are_shown_and_can_be_judged(tmp_path):
    stored = shutil.copytree(ROOT / "tests/stored/alarms", tmp_path / "alarms") / "alarms.jsonl"
    before = read_events(stored)
    with tower(tmp_path) as mast:
        alarms = mast.get("api/status")["alarms"]
        assert [(alarm["number"], alarm["open"]) for alarm in alarms] == [(4, True), (1, False)]
        (frame,) = mast.get(f"api/alarms/{before[0].id}")["frames"]
        assert mast.get(frame["url"]) == (stored.parent / before[0].snapshot).read_bytes()
        assert mast.judge(before[3], "fire")["verdict"] == "fire"
    assert read_events(stored)[: len(before)] == before


def test_a_full_log_keeps_an_alarm_together_with_its_verdict_and_its_end(tmp_path, monkeypatch):
    monkeypatch.setattr(log, "MOST_EVENTS", 4)
    book = AlarmLog(tmp_path, 1)
    recorded, still_open, forgotten = (book.append(Event("alarm", "mast", "")) for _ in range(3))
    for alarm in (recorded, still_open, forgotten):
        book.append(verdict_event(AlarmRecord(alarm), "fire", 0))
    for event in (recorded.ending(""), forgotten.ending(""), *[Event("blind", "mast", "")] * 2):
        book.append(event)
    book.trim(book.last_number, lambda id_: id_ == recorded.id)
    kept = {id_: (r.verdict, bool(r.end)) for id_, r in alarm_records(book.events).items()}
    assert kept == {recorded.id: ("fire", True), still_open.id: ("fire", False)}
