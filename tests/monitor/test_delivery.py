import base64
import gzip
import io
import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import urlsplit

import numpy as np
import pytest
import requests

from mmfire.compat.http import MOST_BYTES, limited_replies
from mmfire.errors import MmfireError
from mmfire.monitor import delivery, watch
from mmfire.monitor.delivery import (
    DeliveryError,
    DeliveryQueue,
    Destination,
    UnreachableError,
    destinations,
)
from mmfire.monitor.log import AlarmLog, Event
from mmfire.monitor.settings import WatchSettings, checked
from tests.helpers import noise, run, save_image, save_text, save_video
from tests.media.live.cameras import Server, dripping, reply
from tests.monitor.rig import wait_until
from tests.monitor.servers import HOST, Receiver


def test_events_are_sent_once_after_a_restart(tmp_path, monkeypatch):
    dark = [np.zeros((48, 64, 3), "uint8")] * 30
    save_video(tmp_path / "night.mp4", dark)
    camera = "[[camera]]\nname='mast'\nsource='night.mp4'\nmodel='smoke'\nblind_after=1"
    with Receiver() as hook:
        urls = f"webhooks=['{hook.url}']\nnotify=['{hook.url.replace('http', 'json')}']\n"
        file = save_text(tmp_path / "cameras.toml", urls + camera)
        for hook.status, seconds, count in ((503, 0, 0), (200, 20, 2), (200, 20, 2)):
            monkeypatch.setattr(watch, "_LAST_DELIVERIES", seconds)
            assert run("watch", file) == 1
            assert len(hook.received) == count
    assert all("cannot see" in body["message"] for body in hook.received)


def test_a_mistake_is_named_without_the_password(tmp_path, capsys):
    text = "[[camera]]\nname='a'\nsource='rtps://u:hunter2@127.0.0.1/'\ntreshold=0.5"
    assert run("watch", save_text(tmp_path / "cameras.toml", text)) == 2
    error = capsys.readouterr().err
    assert "camera 1, treshold: not a setting" in error
    assert "camera 1, source" in error
    assert "hunter2" not in error


def destinations_for(**urls):
    camera = {"name": "a", "source": f"rtsp://{HOST}/a"}
    return destinations(checked(WatchSettings, {"camera": [camera], **urls}))


@pytest.mark.parametrize(("setting", "scheme"), [("webhooks", "http"), ("notify", "json")])
def test_a_redirect_is_no_delivery_and_no_error_names_the_password(setting, scheme, capfd):
    event = Event("blind", "mast", "cannot see")
    with Receiver() as hook:
        url = hook.url.replace("http://", f"{scheme}://crew:hunter2@")
        (destination,), hook.status = destinations_for(**{setting: [url]}), 307
        with pytest.raises(DeliveryError) as redirected:
            destination.send(event, None)
    with pytest.raises(DeliveryError) as unreachable:
        destination.send(event, None)
    assert hook.refused == 1
    assert "hunter2" not in f"{redirected.value} {unreachable.value} {capfd.readouterr()}"


def test_apprise_attaches_a_snapshot_from_any_folder(tmp_path):
    snapshot = save_image(tmp_path / "north, #2 100%41?" / "a.jpg")
    with Receiver() as hook:
        (destination,) = destinations_for(notify=[hook.url.replace("http", "json")])
        destination.send(Event("alarm", "<b>mast", "fire seen"), snapshot)
    assert hook.received[0]["message"].startswith("<b>mast: fire seen")
    assert base64.b64decode(hook.received[0]["attachments"][0]["base64"]) == snapshot.read_bytes()


def test_two_recipients_of_one_account_are_both_kept():
    urls = [f"mailto://crew:hunter2@example.org?to={name}@example.org" for name in ("ann", "bob")]
    assert len(destinations_for(notify=urls)) == 2


def test_a_password_that_cannot_be_sent_is_named_at_the_start():
    with pytest.raises(MmfireError, match="webhook 1"):
        destinations_for(webhooks=[f"http://crew:пароль@{HOST}/hook"])


ENDLESS_REPLIES = {
    "slow body": lambda status: dripping(reply(b"", "Content-Length: 9999", status=status)),
    "slow headers": lambda status: dripping(f"HTTP/1.1 {status}\r\nServer: ".encode()),
    "huge body": lambda status: itertools.chain(
        [reply(b"", "Location: /elsewhere", status=status)], itertools.repeat(bytes(1 << 16))
    ),
}


@pytest.mark.parametrize("method", ["POST", "GET"])
@pytest.mark.parametrize("kind", ENDLESS_REPLIES)
def test_an_endless_reply_is_judged_by_its_status_and_not_read(kind, method, monkeypatch):
    monkeypatch.setattr(delivery, "_TIMEOUT", 0.5 if kind == "slow headers" else 60)
    status = "200 OK"
    with Server(lambda _: ENDLESS_REPLIES[kind](status)) as hook:
        delivery.request(method, hook.url())
        status = "302 Found"
        with pytest.raises(DeliveryError, match="302"):
            delivery.request(method, hook.url())
        wait_until(lambda: hook.hang_ups == 2)


@pytest.mark.parametrize("kind", ["slow body", "huge body"])
def test_apprise_stops_reading_an_endless_reply_and_goes_by_its_status(kind, monkeypatch):
    seconds = 0.1 if kind == "slow body" else 60
    monkeypatch.setattr(delivery, "limited_replies", lambda _: limited_replies(seconds))
    status, event = "200 OK", Event("blind", "mast", "cannot see")
    with Server(lambda _: ENDLESS_REPLIES[kind](status), "json") as service:
        (destination,) = destinations_for(notify=[service.url()])
        destination.send(event, None)
        status = "302 Found"
        with pytest.raises(DeliveryError):
            destination.send(event, None)
        wait_until(lambda: service.hang_ups == 2)


def test_a_usual_reply_is_whole_and_other_requests_have_no_limit():
    packed = reply(gzip.compress(b'{"ok": true}'), "Content-Encoding: gzip")
    with Server(lambda _: packed) as service, limited_replies(60):
        assert requests.get(service.url()).json() == {"ok": True}
    with Server(lambda _: reply(bytes(MOST_BYTES + 1))) as service:
        assert len(requests.get(service.url()).content) == MOST_BYTES + 1


@pytest.mark.parametrize(("setting", "scheme"), [("webhooks", "http"), ("notify", "json")])
def test_a_reply_whose_status_never_comes_is_no_delivery(setting, scheme, monkeypatch):
    monkeypatch.setattr(delivery, "_TIMEOUT", 0.1)
    with Server(lambda _: dripping(b"HTTP/1.1", b" "), scheme) as hook:
        (destination,) = destinations_for(**{setting: [hook.url()]})
        with pytest.raises(DeliveryError):
            destination.send(Event("blind", "mast", "cannot see"), None)


def test_a_service_that_never_finishes_ties_up_few_threads_and_no_other_service(monkeypatch):
    monkeypatch.setattr(delivery, "_MOST_UNFINISHED_CALLS", 2)
    event = Event("blind", "mast", "cannot see")
    with Server(lambda _: dripping(b"HTTP/1.1", b" "), "json") as slow, Receiver() as hook:
        stuck, other = destinations_for(notify=[slow.url(), hook.url.replace("http", "json")])
        with monkeypatch.context() as patch:
            patch.setattr(delivery, "_TIMEOUT", 0.01)
            for cause in ("refused it", "refused it", "has not finished"):
                with pytest.raises(DeliveryError, match=cause):
                    stuck.send(event, None)
        other.send(event, None)
    assert len(hook.received) == 1


TEAMS = "workflows/abc123/triggers/manual/paths/invoke?api-version=1&sv=1.0&sig=secret"


@pytest.mark.parametrize(
    ("url", "mark_of_its_format"),
    [
        ("https://hooks.slack.com/services/T000/B000/XXXX", '"attachments"'),
        (f"https://discord.com/api/webhooks/{'1' * 18}/{'a' * 68}", '"content"'),
        (f"https://ptb.discord.com/api/v10/webhooks/{'1' * 18}/{'a' * 68}", '"content"'),
        (f"https://prod-1.westus.logic.azure.com:443/{TEAMS}", "AdaptiveCard"),
        (
            f"https://a.b.environment.api.powerplatform.com/powerautomate/automations/direct/{TEAMS}",
            "AdaptiveCard",
        ),
        ("https://hooks.slack.com.example.org/services/T000/B000/XXXX", '"snapshot_jpeg"'),
    ],
    ids=["Slack", "Discord", "Discord, versioned", "Teams", "Teams, new", "no chat service"],
)
def test_a_chat_service_gets_an_alarm_in_its_own_format(
    url, mark_of_its_format, tmp_path, monkeypatch
):
    sent = []

    def accept(_, request, **options):  # in place of the network
        sent.append(request)
        answer = requests.Response()
        answer.status_code, answer.raw, answer.request = 200, io.BytesIO(b"ok"), request
        return answer

    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", accept)
    (destination,) = destinations_for(webhooks=[url])
    destination.send(Event("alarm", "mast", "fire seen"), save_image(tmp_path / "a.jpg"))
    assert "fire seen" in str(sent[0].body) and mark_of_its_format in str(sent[0].body)
    assert urlsplit(sent[0].url).hostname == urlsplit(url).hostname.removeprefix("ptb.")


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("https://crew.webhook.office.com/webhookb2/a@b/IncomingWebhook/hunter2/d", "Workflows"),
        ("https://hooks.slack.com/services/hunter2", "check that it is complete"),
    ],
)
def test_a_chat_url_that_cannot_work_is_refused_at_the_start(url, cause):
    with pytest.raises(MmfireError, match=f"webhook 1: .*{cause}") as refusal:
        destinations_for(webhooks=[url])
    assert "hunter2" not in str(refusal.value)


@pytest.fixture
def log(tmp_path, monkeypatch):
    for name, seconds in (("FIRST", 0.01), ("LONG", 0.08), ("LONGEST", 0.08)):
        monkeypatch.setattr(delivery, f"_{name}_PAUSE", seconds)
    return AlarmLog(tmp_path, 1)


@contextmanager
def delivering(log, destination):
    queue, stop = DeliveryQueue(log, [destination]), threading.Event()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(queue.workers[0].run, stop)
        try:
            yield queue
        finally:
            stop.set()
        running.result()


def numbers(hook):
    return [body["number"] for body in hook.received]


def test_a_service_that_takes_no_picture_still_gets_every_event(log):
    received = []

    def send(event, snapshot):
        if snapshot:
            raise DeliveryError("HTTP status 413")
        received.append(event)

    with delivering(log, Destination("small", "key", send)) as queue:
        log.append(Event("alarm", "mast", "fire seen"), noise())
        log.append(Event("blind", "mast", "cannot see"))
        wait_until(lambda: queue.is_empty)
    assert received == log.events


def test_an_event_that_is_refused_holds_up_only_its_end_and_is_not_lost(log):
    with Receiver() as hook:
        (destination,), hook.refused_kinds = destinations_for(webhooks=[hook.url]), ["blind"]
        with delivering(log, destination) as queue:
            blind = log.append(Event("blind", "mast", "cannot see"))
            log.append(Event("blind_ended", "mast", "sees again", blind.id))
            log.append(Event("alarm", "mast", "fire seen"))
            wait_until(lambda: hook.received)
        assert numbers(hook) == [3] and queue.complete_to == 0
        hook.refused_kinds = []
        with delivering(log, destination) as queue:
            wait_until(lambda: queue.is_empty)
    assert numbers(hook) == [3, 1, 2] and queue.complete_to == 3


def test_a_late_end_says_that_a_newer_alarm_is_open(log):
    first = log.append(Event("alarm", "mast", "fire seen"))
    log.append(Event("alarm_ended", "mast", "no longer seen", first.id))
    log.append(Event("alarm", "mast", "fire seen"))
    with Receiver() as hook:
        (destination,) = destinations_for(webhooks=[hook.url])
        note = {destination.key: 3, "passed_over": {destination.key: [1, 2]}}
        save_text(log.folder / "delivered.json", json.dumps(note))
        with delivering(log, destination) as queue:
            wait_until(lambda: queue.is_empty)
    assert numbers(hook) == [1, 2] and "LATER alarm" in hook.received[1]["message"]


def test_an_old_event_is_given_up_on_only_once_a_later_one_is_accepted(log):
    with Receiver() as hook:
        (destination,), hook.refused_kinds = destinations_for(webhooks=[hook.url]), ["blind"]
        with delivering(log, destination) as queue:
            log.append(Event("blind", "mast", "cannot see", time="2020-01-01T00:00:00+00:00"))
            wait_until(lambda: hook.refused > 6)
            assert not queue.is_empty
            log.append(Event("alarm", "mast", "fire seen"))
            wait_until(lambda: queue.is_empty and not queue.is_stuck)
    assert numbers(hook) == [2]


def test_an_outage_keeps_the_order(log):
    tried = []

    def send(event, _):
        tried.append(event.number)
        if len(tried) < 9:
            raise UnreachableError("HTTP status 503")

    with delivering(log, Destination("down", "key", send)) as queue:
        for _ in range(3):
            log.append(Event("alarm", "mast", "fire seen"))
        wait_until(lambda: queue.is_empty)
    assert tried == [1] * 9 + [2, 3]


def test_delivery_goes_on_from_a_file_that_has_only_numbers(log):
    events = [log.append(Event("alarm", "mast", "fire seen")) for _ in range(3)]
    save_text(log.folder / "delivered.json", '{"key": 1}')
    assert DeliveryQueue(log, [Destination("a", "key", None)]).workers[0].owed() == events[1:]
