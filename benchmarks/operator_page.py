"""How fast the operator's page is with 50 cameras and 10,000 events, and what browsers cost.

    python benchmarks/operator_page.py [--quick]

The watch runs the bundled compact model on one core, and gets more pictures than it can check, so
any work for a browser lowers its rate. Chromium and the cameras use the other cores, as if they
were other machines. The pictures and the log are synthetic. It needs Linux, two cores, playwright
and chromium. Only a full run is recorded.
"""

import argparse
import itertools
import json
import multiprocessing
import os
import shutil
import statistics
import tempfile
import threading
import time
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from playwright.sync_api import sync_playwright
from records import fill_record
from watch_rig import HOST, HttpCamera

from mmfire.data.synthetic import draw_scene
from mmfire.files import write_text
from mmfire.media.images import write_image
from mmfire.monitor import log
from mmfire.monitor.log import Event
from mmfire.monitor.page.server import listen, serve
from mmfire.monitor.settings import WatchSettings, checked
from mmfire.monitor.watch import Watch, load_detectors

FULL = {"cameras": 50, "events": 10_000, "browsers": 5, "trials": 10, "rounds": 4, "seconds": 30}
QUICK = {"cameras": 3, "events": 10_000, "browsers": 2, "trials": 2, "rounds": 1, "seconds": 4}
SIZE, EVERY, PLACE = (1280, 720), 3, [0.4, 0.4, 0.5, 0.5]
SCREEN = {"width": 1920, "height": 1080}
# True once every tile and card is there, and the tiles on the screen have their pictures.
USABLE = """cameras => {
  const tiles = [...document.querySelectorAll(".tile img")];
  const inView = tiles.filter(image => image.parentNode.getBoundingClientRect().top < innerHeight);
  return tiles.length === cameras && document.querySelector(".card")
    && inView.every(image => image.naturalWidth) && performance.now();
}"""


class RepeatingCamera(HttpCamera):
    """Its few pictures are encoded once, so that the cameras take little from the browsers."""

    def __init__(self):
        super().__init__(None, password=None)
        scene, rng = draw_scene(SIZE, 0, np.random.default_rng(0))[0], np.random.default_rng(1)
        noisy = (cv2.add(scene, rng.integers(0, 12, scene.shape, np.uint8)) for _ in range(53))
        self.scene = scene
        self.jpegs = itertools.cycle(
            [cv2.imencode(".jpg", picture)[1].tobytes() for picture in noisy]
        )

    def jpeg(self):
        return next(self.jpegs)


def alarm(camera, **fields):
    return Event("alarm", camera, "synthetic", label="smoke", score=0.9, place=PLACE, **fields)


def write_log(folder, names, count, snapshot):
    """Alarms that have ended. The newest, which the page lists, have a snapshot."""
    events = []
    for number, name in zip(range(1, count, 2), itertools.cycle(names)):
        file = f"snapshots/alarm_{number:06d}.jpg" if number > count - 120 else None
        if file:
            write_image(folder / file, snapshot)
        events.append(alarm(name, number=number, snapshot=file))
        events.append(replace(events[-1].ending("synthetic"), number=number + 1))
    write_text(folder / "alarms.jsonl", "".join(json.dumps(e.to_json()) + "\n" for e in events))


def run_watch(content, folder, core, pipe):
    """The watch's process. It answers "count" and "alarm" on `pipe`, until "stop"."""
    os.sched_setaffinity(0, {core})
    settings, checked_by = checked(WatchSettings, content, folder), []
    watch = Watch(settings, load_detectors(settings))
    watch.frame_listeners.append(lambda processed: checked_by.append(processed.camera))
    log.MOST_EVENTS *= 2  # or the full log would be cut in half before it is measured

    def answer():
        while len(set(checked_by)) < len(settings.cameras):
            time.sleep(0.5)
        pipe.send(listener.getsockname()[1])
        while (question := pipe.recv()) != "stop":
            if question == "alarm":
                watch.emit(event := alarm(settings.cameras[0].name))
                pipe.send((event.id, event.unix_time))
            else:
                pipe.send((len(checked_by), time.monotonic()))
        watch.stop.set()

    with listen(HOST, 0, settings) as listener:
        threading.Thread(target=answer, daemon=True).start()
        watch.run(serve(watch, listener, HOST))
    watch.wait_for_models()


def measure_page(browser, url, ask, cameras, browsers, trials, rounds, seconds, **_):
    def open_page():
        page = browser.new_context(viewport=SCREEN).new_page()  # with an empty cache
        page.goto(url)
        return page, page.wait_for_function(USABLE, arg=cameras).json_value() / 1000

    def rate(count):
        pages = [open_page()[0] for _ in range(count)]
        before = ask("count")
        time.sleep(seconds)
        frames, elapsed = np.subtract(ask("count"), before)
        for page in pages:
            page.context.close()
        return float(frames / elapsed)

    # In the order 0, 5, 5, 0, so that a drift of the machine's speed cancels out.
    counts = [count for turn in range(rounds) for count in (0, browsers)[:: (-1) ** turn]]
    rates = [(count, round(rate(count), 3)) for count in counts]
    alone, watched = ([value for count, value in rates if count == n] for n in (0, browsers))
    loads, delays = [], []
    for trial in range(trials):
        page, usable = open_page()
        time.sleep(trial / trials)  # every phase of the page's one-second clock
        alarm_id, logged_at = ask("alarm")
        shown = "id => document.querySelector(`.card[data-key='${id}']`) && Date.now()"
        delays.append(page.wait_for_function(shown, arg=alarm_id).json_value() / 1000 - logged_at)
        loads.append(usable)
        page.context.close()
    return {
        "median_seconds_to_usable": round(statistics.median(loads), 2),
        "longest_seconds_to_usable": round(max(loads), 2),
        "median_seconds_to_show_alarm": round(statistics.median(delays), 2),
        "longest_seconds_to_show_alarm": round(max(delays), 2),
        "frames_a_second_alone": alone,
        "frames_a_second_with_browsers": watched,
        "slowdown": round(1 - statistics.fmean(watched) / statistics.fmean(alone), 3),
    }


def measure(size):
    core, *other_cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, other_cores)
    with tempfile.TemporaryDirectory() as folder, RepeatingCamera() as camera:
        names = [f"camera {number + 1}" for number in range(size["cameras"])]
        write_log(Path(folder, "alarms"), names, size["events"], camera.scene)
        content = {
            "camera": [{"name": n, "source": camera.url("/"), "every": EVERY} for n in names]
        }
        context = multiprocessing.get_context("spawn")
        pipe, other_end = context.Pipe()
        watch = context.Process(target=run_watch, args=(content, Path(folder), core, other_end))
        watch.start()
        other_end.close()

        def ask(question):
            pipe.send(question)
            return pipe.recv()

        try:
            url = f"http://{HOST}:{pipe.recv()}/"
            with sync_playwright() as driver:
                browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
                figures = measure_page(browser, url, ask, **size)
            pipe.send("stop")
            watch.join(60)
        finally:
            watch.kill()
    # Below this rate, the watch's core is fully used, which the slowdown relies on.
    return {
        "synthetic": True,
        **size,
        "frames_a_second_offered": round(len(names) / EVERY, 1),
        **figures,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a small trial, which is not recorded")
    if parser.parse_args().quick:
        print(measure(QUICK))
    else:
        fill_record("operator_page", lambda _: measure(FULL), ["page"], [])
