"""A watch that stops or fails must not pass for a quiet forest. All pictures are synthetic."""

import errno
import os
import signal
import subprocess
import sys
import threading
from functools import partial

import pytest

from mmfire.monitor import delivery, scheduler, watch
from mmfire.monitor.log import AlarmLog, Event
from tests.helpers import run, save_video
from tests.monitor.rig import RedIsFire, logged, view, wait_until, watching
from tests.monitor.servers import HttpCamera, Receiver


@pytest.fixture
def mast():
    with HttpCamera(view) as camera:
        yield {"name": "mast", "source": camera.url("/video"), "blind_after": 59}


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGHUP, 0), (signal.SIGINT, 130)])
def test_the_crew_is_told_that_the_watch_has_stopped(sent, status, mast, tmp_path):
    with Receiver() as hook:
        command = [sys.executable, "-m", "mmfire", "watch", mast["source"], "--webhook", hook.url]
        command += ["--log", tmp_path]
        heed = partial(signal.signal, sent, signal.SIG_DFL)  # a background job ignores Ctrl-C
        with subprocess.Popen(command, stderr=subprocess.PIPE, preexec_fn=heed) as process:
            said = iter(process.stderr.readline, b"")
            assert any(b"being checked" in line for line in said)
            process.send_signal(sent)
            process.communicate()
    assert process.returncode == status
    assert hook.received[-1]["kind"] == "blind" and "stopped" in hook.received[-1]["message"]


def test_the_next_watch_says_that_it_is_back(mast, tmp_path):
    for _ in range(2):
        with watching(tmp_path, [mast], [model := RedIsFire()]):
            wait_until(lambda model=model: len(model.seen) > 1)
    stopped, back, again = logged(tmp_path)
    assert (stopped.kind, back.ends, again.kind) == ("blind", stopped.id, "blind")


def test_a_result_that_comes_after_the_stop_does_not_say_back(mast, tmp_path):
    asked, answer = threading.Event(), threading.Event()

    class Slow(RedIsFire):
        def judge(self, frame):
            self.thread = threading.current_thread()
            asked.set()
            answer.wait()
            return super().judge(frame)

    with watching(tmp_path, [mast], [model := Slow()]):
        wait_until(asked.is_set)
    answer.set()
    model.thread.join()
    assert [event.kind for event in logged(tmp_path)] == ["blind"]


def test_the_heartbeat_fails_while_events_do_not_arrive(mast, tmp_path, monkeypatch):
    monkeypatch.setattr(watch, "_BETWEEN_BEATS", 0)
    monkeypatch.setattr(delivery, "_LONG_PAUSE", 1)
    with Receiver() as hook:
        urls, model = {"webhooks": [hook.url], "heartbeat": hook.url}, RedIsFire()
        with watching(tmp_path, [mast], [model], **urls) as running:
            wait_until(lambda: hook.beats > 1)
            hook.status = 503
            running.log.append(Event("alarm", "mast", "fire seen"))
            wait_until(lambda: hook.refused >= 2)
            beats, frames = hook.beats, len(model.seen)
            wait_until(lambda: len(model.seen) > frames + 8)
            assert hook.beats <= beats + 1  # one may have been on its way
            hook.status = 200
            wait_until(lambda: hook.beats > beats + 2)


def test_a_model_that_always_fails_is_blindness_and_floods_nothing(mast, tmp_path, monkeypatch):
    tracebacks = []
    monkeypatch.setattr(scheduler.logger, "exception", lambda *args: tracebacks.append(args))
    monkeypatch.setattr(scheduler, "_PAUSE_AFTER_ERROR", 0)

    class Broken(RedIsFire):
        def judge(self, frame):
            self.seen.append(frame)
            raise RuntimeError("out of memory")

    def is_reported():
        return any("cannot be checked: out of memory" in e.message for e in logged(tmp_path))

    with watching(tmp_path, [mast | {"blind_after": 1}], [model := Broken()]):
        wait_until(lambda: len(model.seen) > 3 and is_reported())
    assert len(tracebacks) == 1


def test_many_cameras_share_a_few_workers(mast, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0}, raising=False)
    threads, names = set(), set()

    class Counting(RedIsFire):
        def judge(self, frame):
            threads.add(threading.current_thread())
            names.add(frame.source)
            return super().judge(frame)

    with watching(tmp_path, [mast | {"name": name} for name in "abcde"], [Counting()] * 5):
        wait_until(lambda: len(names) == 5)
    assert len(threads) <= 2


@pytest.mark.parametrize(("moving", "gap"), [(False, 0.5), (True, 0)])
def test_only_a_moving_camera_has_every_frame_checked(moving, gap, mast, tmp_path):
    with watching(tmp_path, [mast | {"moving": moving}], [RedIsFire(3, 0.5)]) as running:
        wait_until(lambda: running.cameras)
    assert running.cameras["mast"].feed.source.gap == gap


def test_the_open_events_of_a_removed_camera_are_ended(mast, tmp_path):
    log = AlarmLog(tmp_path / "alarms", 1)
    alarm = log.append(Event("alarm", "old name", "fire seen", box=[0, 0, 9, 9]))
    alert = log.append(Event("blind", "old name", "cannot see"))
    with watching(tmp_path, [mast], [model := RedIsFire()]):
        wait_until(lambda: model.seen)
    ends = logged(tmp_path)[2:4]
    assert [(e.kind, e.ends) for e in ends] == [
        ("alarm_ended", alarm.id),
        ("blind_ended", alert.id),
    ]
    assert "may still be burning" in ends[0].message


def test_a_watch_on_a_full_disk_delivers_and_writes_its_log_later(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    sync = os.fsync
    monkeypatch.setattr(os, "fsync", full)
    monkeypatch.setattr(watch, "_BETWEEN_LOG_RETRIES", 0)
    with HttpCamera(partial(view, fire=True)) as camera, Receiver() as hook:
        mast = {"name": "mast", "source": camera.url("/video"), "confirm_after": 0}
        with watching(tmp_path, [mast | {"blind_after": 59}], [RedIsFire()], webhooks=[hook.url]):
            wait_until(lambda: len(hook.received) == 2)
            assert not logged(tmp_path)
            monkeypatch.setattr(os, "fsync", sync)
            wait_until(lambda: len(hook.received) == 3)
    kinds = ["log_failure", "alarm", "log_failure_ended", "blind"]
    assert [body["kind"] for body in hook.received] == [e.kind for e in logged(tmp_path)] == kinds
    assert os.strerror(errno.ENOSPC) in hook.received[0]["message"]


def test_listeners_hear_of_frames_and_cannot_lose_an_alarm(tmp_path):
    burning, heard = threading.Event(), []
    with HttpCamera(lambda number: view(number, fire=burning.is_set())) as camera:
        mast = {"name": "mast", "source": camera.url("/video"), "confirm_after": 0}
        with watching(tmp_path, [mast | {"blind_after": 59}], [RedIsFire()]) as running:
            running.frame_listeners += [lambda _: 1 / 0, lambda frame: heard.extend(frame.events)]
            burning.set()
            wait_until(lambda: heard)
            (status,) = running.status()
    assert heard[0].id == logged(tmp_path, "alarm")[0].id and status.state == "ok"


def test_the_device_reaches_the_model(tmp_path, capsys):
    clip = save_video(tmp_path / "a.mp4", [view(0)])
    flags = "--log", tmp_path / "alarms", "--model", "smoke", "--device", "abacus"
    assert run("watch", clip, *flags) == 2
    assert "abacus" in capsys.readouterr().err
