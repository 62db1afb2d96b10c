from dataclasses import replace
from datetime import datetime, timedelta, timezone

import pytest

from mmfire.monitor.alarms import FireAlarms
from mmfire.monitor.settings import Rules, Timing
from tests.monitor.rig import found

PLUME, FLAME, FAR_FLAME = (100, 100, 700, 600), (150, 550, 190, 590), (900, 900, 940, 940)
SCENES = {
    "s": found(PLUME, labels=[1]),
    "f": found(FLAME),
    "b": found(PLUME, FLAME, scores=[0.9, 0.6], labels=[1, 0]),
    "e": found(PLUME, FAR_FLAME, labels=[1, 0]),
    "2": found(PLUME, FLAME, (600, 550, 640, 590), labels=[1, 0, 0]),
    ".": found(),
}


def play(script, still_open=(), confirm_frames=3, **rules):
    """The events with their frame numbers. A frame is a key of SCENES, or its detections."""
    rules = Rules(**rules)
    alarms = FireAlarms("mast", Timing(rules, confirm_frames, rules.every), still_open)
    step = rules.every or 1
    return [
        (number, event)
        for number, frame in enumerate(script)
        for event in alarms.update(SCENES.get(frame, frame), (1000, 1000), number * step, step)
    ]


def kinds(script, **settings):
    return [(number, event.kind) for number, event in play(script, **settings)]


def events_of(boxes_by_second):
    return kinds(found(*boxes) for boxes in boxes_by_second)


@pytest.mark.parametrize(
    ("script", "settings", "expected"),
    [
        ("ss" + "." * 70, {}, []),
        ("s" * 9 + "." * 70, {}, [(3, "alarm"), (68, "alarm_ended")]),
        ("s" * 9 + "." * 30 + "s" * 9, {}, [(3, "alarm")]),
        ("s" * 9, {"ignore": [[0, 0, 0.8, 0.8]]}, []),
        ("s" * 9, {"ignore": [[0, 0, 0.3, 0.3]]}, [(3, "alarm")]),
        ("sss" + "." * 5, {"every": 5, "clear_after": 20}, [(2, "alarm")]),
        (".sss", {"every": 60}, [(3, "alarm")]),
        (".s", {"every": 60, "confirm_frames": 1}, [(1, "alarm")]),
        (".s", {"every": 2, "confirm_frames": 1}, [(1, "alarm")]),
        (".ssss", {"every": 60, "confirm_frames": 1, "confirm_after": 120}, [(3, "alarm")]),
        (".sssss", {"confirm_frames": 1}, [(4, "alarm")]),
        ("s" * 9 + "." * 5 + "s" * 9, {"moving": True}, [(3, "alarm")]),
        ("s" * 9 + "." * 15 + "s" * 9, {"moving": True}, [(3, "alarm"), (27, "alarm")]),
    ],
    ids=[
        *("too brief", "start and end", "a pause", "in a zone", "larger than its zone"),
        *("not yet known to be frozen", "three slow pictures", "a model that confirms by itself"),
        *("the same every 2 s", "unless the user asks for longer", "but not on video"),
        *("a drone loses its fire briefly", "a drone finds another in the same place"),
    ],
)
def test_alarms_start_and_end(script, settings, expected):
    assert kinds(script, **settings) == expected


@pytest.mark.parametrize("days", [0, 30])
def test_an_old_open_alarm_does_not_hide_a_new_fire_after_a_restart(days):
    ((_, alarm),) = play("s" * 9)
    alarm = replace(alarm, time=(datetime.now(timezone.utc) - timedelta(days)).isoformat())
    events = [(event.kind, event.ends) for _, event in play("s" * 99, [alarm])]
    assert events == ([("alarm_ended", alarm.id), ("alarm", None)] if days else [])
    assert [(n, event.ends) for n, event in play("." * 99, [alarm])] == [(59, alarm.id)]


@pytest.mark.parametrize(
    "script",
    [
        [[(0, 0, 50 + 3 * t, 100)] for t in range(300)],
        [[(0, 0, 50, 50)]] * 100 + [[(0, 0, 300, 300)]] * 200,
        [[(t, 0, t + 100, 100)] for t in range(900)],
    ],
    ids=["spreading", "flaring", "drifting"],
)
def test_one_fire_is_one_alarm(script):
    assert events_of(script) == [(3, "alarm")]


def test_two_fires_far_apart_both_raise_their_alarm_at_once():
    assert events_of([[(0, 0, 50, 50), (800, 800, 850, 850)]] * 5) == [(3, "alarm")] * 2


def test_one_stray_wide_box_hides_no_later_fire():
    near, wide, far = (0, 0, 50, 50), (0, 0, 900, 900), (800, 800, 850, 850)
    script = [[near], [wide]] + [[near]] * 8 + [[near, far]] * 5
    assert events_of(script) == [(3, "alarm"), (13, "alarm")]


def test_a_drifting_cloud_does_not_hide_a_fire_where_it_once_passed():
    cloud = [[(t, 0, t + 100, 100)] for t in range(900)]
    fire = [[(900, 0, 1000, 100), (400, 0, 450, 50)]] * 10
    assert events_of(cloud + fire)[len(events_of(cloud)) :].count((903, "alarm")) == 1


def test_a_plume_that_begins_as_two_boxes_raises_one_alarm():
    foot, top, rising = [300, 400, 400, 900], [300, 100, 400, 300], [300, 330, 400, 900]
    assert events_of([[foot, top]] * 3 + [[foot, top], [rising, top]] * 3) == [(3, "alarm")]
    assert events_of([[foot, top]] * 9) == [(3, "alarm"), (6, "alarm")]


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("s" * 4 + "b" * 9, [(3, "smoke"), (7, "fire")]),
        ("b" * 20, [(3, "fire")]),
        ("f" * 9 + "b" * 9 + "s" * 99 + "." * 70, [(3, "fire"), (176, "ended")]),
        ("s" * 9 + ("b" * 9 + "s" * 99) * 2, [(3, "smoke"), (12, "fire")]),
        (
            "s" * 9 + "b" * 9 + "f" * 99 + "." * 70,
            [(3, "smoke"), (12, "fire"), *[(176, "ended")] * 2],
        ),
        ("e" * 9 + "s" * 70, [(3, "fire"), (3, "smoke"), (68, "ended")]),
        ("b" * 9 + "2" * 9, [(3, "fire"), (12, "fire")]),
        ("sfsf" + "." * 20, []),
    ],
    ids=[
        *("flames in smoke are news", "both at once", "smoke keeps the alarm of its flames open"),
        *("flames come and go", "they end together", "apart", "more flames under one plume"),
        "the hits of two classes do not add up",
    ],
)
def test_flames_and_smoke(script, expected):
    assert [(time, event.label or "ended") for time, event in play(script)] == expected


def test_flames_in_smoke_have_their_own_box_and_both_alarms_survive_a_restart():
    (_, smoke), (_, flames) = play("s" * 9 + "b" * 9)
    assert flames.box == list(FLAME) and "in the smoke of an open alarm" in flames.message
    assert [event.label for _, event in play("b" * 9, [smoke])] == ["fire"]
    events = play("s" * 99 + "." * 70, [smoke, flames])
    assert [(time, event.ends) for time, event in events] == [(158, smoke.id), (158, flames.id)]
