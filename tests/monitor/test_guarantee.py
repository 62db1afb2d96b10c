"""Within its limit, every camera either had a frame checked or has an alert that names the cause.

The real watch, scheduler, pipelines, log and delivery run here on a simulated clock. The feeds, the
model and the worker threads are simulated.
"""

import math
import threading
from collections import defaultdict
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from mmfire.inference.result import FrameResult
from mmfire.media.frames import Frame
from mmfire.monitor import pipeline as pipeline_module
from mmfire.monitor import watch as watch_module
from mmfire.monitor.delivery import Destination
from mmfire.monitor.log import AlarmLog
from mmfire.monitor.settings import WatchSettings, checked
from mmfire.monitor.views import signature
from mmfire.monitor.watch import Watch
from tests.monitor.rig import RedIsFire, found, logged, view

STEP, WORKERS = 0.25, 2
# What a camera can be doing, and the cause that its alert must then name.
FAULTS = {
    "down": "source",
    "silent": "source",
    "frozen": "picture",
    "black": "picture",
    "warming": "warming_up",
    "crashing": "model",
}


@cache
def signature_of(mode):
    return signature(Frame.of(view(0) * (mode != "black")))


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    """A simulated frame carries its camera's mode as its source, and all show one view."""
    monkeypatch.setattr(pipeline_module, "signature", lambda frame: signature_of(frame.source))
    monkeypatch.setattr(watch_module, "_alarm_snapshot", lambda *_: None)
    monkeypatch.setattr(watch_module, "Feed", SimulatedFeed)
    monkeypatch.setattr(watch_module, "_TICK", 0.005)
    monkeypatch.setattr("os.fsync", lambda _: None)


class SimulatedFeed:
    def __init__(self, source, _):
        self.patience = source.timeout + 2 * source.every
        self.period, self.due = source.every or source.gap, -math.inf
        self.trouble = self.waiting_since = self.frame = None
        self.frozen, self.assumed_interval, self.check_gap = False, 0, 0

    def advance(self, time, mode):
        self.trouble = "the connection failed" if mode == "down" else None
        if time >= self.due and mode not in ("down", "silent"):
            self.due, self.frame = time + self.period, Frame(mode, (64, 64), None, time=time)
            self.waiting_since = self.waiting_since or time

    def take(self):
        self.waiting_since, self.frozen = None, self.frame.source == "frozen"
        return self.frame


class SimulatedModel(RedIsFire):
    def judge(self, frame):
        if frame.source == "crashing":
            raise RuntimeError("out of memory")
        result = FrameResult("", detections=found(*[(0, 0, 9, 9)] * (frame.source == "fire")))
        if frame.source == "black":
            return replace(result.unsupported("blank"), blank=True)
        return replace(result, status="warming_up") if frame.source == "warming" else result


class Simulation:
    def __init__(self, folder, every, model):
        cameras = [
            {"name": str(number), "source": str(folder), "every": seconds}
            for number, seconds in enumerate(every)
        ]
        self.settings, self.model = checked(WatchSettings, {"camera": cameras}, folder), model
        self.time, self.received, self.receiver_is_ready = 1.0, [], threading.Event()
        self.checks = defaultdict(list)  # by camera: the times at which a usable frame was checked
        self.receiver_is_ready.set()

    def run(self, seconds, mode_of, cost_of, after_step=lambda watch: None):
        """One watch from start to stop. `cost_of(time)` is the seconds that a check takes."""
        watch = Watch(self.settings, [self.model] * len(self.settings.cameras), lambda: self.time)
        watch.destinations, turns = [Destination("crew", "crew", self.receive)], []
        with watch.opened():
            for _ in range(round(seconds / STEP)):
                self.time += STEP
                for name, camera in watch.cameras.items():
                    camera.feed.advance(self.time, mode_of(name, self.time))
                for turn in [turn for turn in turns if turn[0] <= self.time]:
                    turns.remove(turn)
                    watch.scheduler.finish_turn(*turn[1:])
                    if turn[2].source not in FAULTS:
                        self.checks[turn[1].name].append(self.time)
                while len(turns) < WORKERS and (turn := watch.scheduler.begin_turn()):
                    turns.append((self.time + cost_of(self.time), *turn))
                watch.tick()
                after_step(watch)
            self.receiver_is_ready.set()
        return watch.log.events

    def receive(self, event, _):
        self.receiver_is_ready.wait()
        self.received.append(event.id)


def random_schedule(rng, choices, lengths):
    """A function from a time to its choice, and to when that began."""
    starts = np.cumsum([0, *rng.choice(lengths, 200)])
    chosen = rng.choice(choices, len(starts)).tolist()
    return lambda time: (chosen[n := np.searchsorted(starts, time, "right") - 1], starts[n])


@pytest.mark.parametrize("seed", range(2, 6))
def test_every_camera_is_checked_or_has_an_alert_with_the_cause(seed, tmp_path):
    rng, every = np.random.default_rng(seed), [0, 0, 0, 5]
    simulation = Simulation(tmp_path, every, SimulatedModel(int(rng.choice([1, 3])), 1))
    modes = [*FAULTS, *["clear", "fire"] * 2]
    schedules = {str(n): random_schedule(rng, modes, [1, 9, 30, 70]) for n in range(len(every))}
    cost = random_schedule(rng, [0.25] * 6 + [3, 30], [10, 40])
    receiver_is_slow = random_schedule(rng, [False, True], [20, 60])
    calm_since, causes_checked = 0, set()

    def check(watch):
        nonlocal calm_since
        now, gate = simulation.time, simulation.receiver_is_ready
        gate.clear() if receiver_is_slow(now)[0] else gate.set()
        if cost(now)[0] > STEP:
            calm_since = max(calm_since, now + cost(now)[0])
        still_open = watch.log.still_open()
        for (name, schedule), seconds in zip(schedules.items(), every, strict=True):
            limit, (mode, since) = 15 + 2 * seconds + STEP, schedule(now)
            alerts = {e.cause for e in still_open if (e.camera, e.kind) == (name, "blind")}
            checked_at = max([started, *simulation.checks[name][-1:]])
            assert alerts or now - checked_at <= limit
            settled = now - max(since, calm_since, started)
            if mode in FAULTS and settled > 2 * limit:
                assert FAULTS[mode] in alerts
                causes_checked.add(mode)
            elif mode not in FAULTS and settled > limit:
                assert alerts <= {"overloaded"}
                assert mode != "fire" or any(e.camera == name and e.box for e in still_open)

    for seconds in rng.choice([5, 150, 200], 3, replace=False):
        started = simulation.time
        simulation.run(seconds, lambda name, t: schedules[name](t)[0], lambda t: cost(t)[0], check)
        still_open = AlarmLog(tmp_path / "alarms", 1).still_open()
        assert {event.camera for event in still_open if event.cause == "stopped"} == {*schedules}
    assert causes_checked
    assert simulation.received == [event.id for event in logged(tmp_path)]


def overloaded(events):
    return {e.camera for e in events if (e.kind, e.cause) == ("blind", "overloaded")}


@pytest.mark.parametrize(("cameras", "cost"), [(4, 0.25), (10, 0.5), (10, 0.75), (30, 1)])
def test_a_flame_of_eight_seconds_alarms_or_the_camera_is_overloaded(cameras, cost, tmp_path):
    simulation = Simulation(tmp_path, [0] * cameras, SimulatedModel(3, 0.5))
    events = simulation.run(30, lambda _, t: "fire" if 20 <= t < 28 else "clear", lambda _: cost)
    alarmed = {event.camera for event in events if event.kind == "alarm"}
    assert len(alarmed | overloaded(events)) == cameras
    assert bool(overloaded(events)) == (cameras * cost / WORKERS > 2.5)
    assert {event.cause for event in events} <= {None, "overloaded", "stopped"}
    turns = [len(simulation.checks[str(number)]) for number in range(cameras)]
    assert max(turns) - min(turns) <= 1


@pytest.mark.parametrize(
    "every", [[0] * 8, [60] * 100, [0] + [60] * 50], ids=["8 streams", "100 towers", "mixed"]
)
def test_a_model_that_takes_a_second_is_not_overloaded_by(every, tmp_path):
    simulation = Simulation(tmp_path, every, SimulatedModel(1, 2))
    events = simulation.run(125, lambda *_: "clear", lambda _: 1)
    assert {event.cause for event in events} == {"stopped"}
    assert min(len(simulation.checks[str(number)]) for number in range(len(every))) >= 2


def test_the_slow_first_check_of_a_model_is_no_overload(tmp_path):
    simulation = Simulation(tmp_path, [0] * 4, SimulatedModel(3, 0.5))
    events = simulation.run(20, lambda *_: "clear", lambda time: 9 if time < 2 else STEP)
    assert {event.cause for event in events} == {"stopped"}


def test_an_overload_ends_once_the_load_has_been_light_for_a_while(tmp_path):
    simulation, states = Simulation(tmp_path, [0], SimulatedModel(3, 0.5)), []

    def note_state(watch):
        states.append(watch.status()[0].state)

    alert, end, _ = simulation.run(99, lambda *_: "clear", lambda t: 4 * (9 < t < 20), note_state)
    assert "overloaded" in alert.message and end.ends == alert.id
    assert list(dict.fromkeys(states)) == ["starting", "ok", "overloaded"] and states[-1] == "ok"
