"""Sending a watch's events to webhooks and notification services: in order, and at least once.

What each destination has not yet accepted is kept across restarts. URLs hold secrets, so messages
name a destination by its place in the settings.
"""

import base64
import json
import logging
import re
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import apprise
import requests

from mmfire.compat.http import BoundedSession, limited_replies
from mmfire.digests import digest
from mmfire.errors import MmfireError
from mmfire.files import write_json
from mmfire.monitor.log import AlarmLog, Event
from mmfire.monitor.settings import WatchSettings

logger = logging.getLogger(__name__)
logging.getLogger("apprise").propagate = False  # its messages can quote a URL

FORMAT_VERSION = 1  # of delivered.json

_TIMEOUT = 10  # seconds for a whole request
_TICK, _FIRST_PAUSE, _LONG_PAUSE, _LONGEST_PAUSE = 0.05, 0.5, 4, 30  # seconds
_GIVEN_UP_AFTER = 24 * 3600  # seconds
_MOST_UNFINISHED_CALLS = 16  # to one Apprise service
WEBHOOK_VERSION = 1  # new keys and kinds do not raise it, since receivers may check it
_KINDS_OF_VERSION_1 = ("alarm", "alarm_ended", "blind", "blind_ended")
_BUSY = (408, 429, 502, 503, 504)
# Titles hold no text from the user, since some services put them into headers as they are.
_TITLES = {
    "alarm": ("Fire alarm", apprise.NotifyType.FAILURE),
    "alarm_ended": ("Fire alarm ended", apprise.NotifyType.INFO),
    "blind": ("Camera blind", apprise.NotifyType.WARNING),
    "blind_ended": ("Camera back", apprise.NotifyType.SUCCESS),
}
# Slack, Discord and Teams take only JSON of their own. Teams even accepts ours, and drops it.
_CHAT_HOST = re.compile(
    r"hooks\.slack(-gov)?\.com|(\w+\.)?discord(app)?\.com"
    r"|.+\.logic\.azure\.\w+|.+\.(power|apps)platform\.(com|microsoft\.us|.*\bcn|us)"
    r"|(.+\.webhook|outlook)\.office(365)?\.(com|us)"
)
_DISCORD_API = re.compile(r"^https?://(\w+\.)?discord(app)?\.com/api(/v\d+)?/", re.IGNORECASE)


class DeliveryError(MmfireError):
    """A destination did not accept an event. The message holds no part of its URL."""


class UnreachableError(DeliveryError):
    """The destination is down or busy, so no other event would reach it either."""


class Destination(NamedTuple):
    """A place that events are sent to. `send(event, snapshot file)` raises DeliveryError."""

    name: str
    key: str  # recognises it after a restart
    send: Callable[[Event, Path | None], None]


def destinations(settings: WatchSettings) -> list[Destination]:
    """One destination for each different URL. Raises MmfireError for one that cannot work."""
    found = []
    for number, url in enumerate(settings.webhooks, 1):
        name = f"webhook {number}"
        is_chat = _CHAT_HOST.fullmatch(urlsplit(url).hostname or "")
        found.append(_service(name, url) if is_chat else _webhook(name, url))
    found += [_service(f"notify {number}", url) for number, url in enumerate(settings.notify, 1)]
    return list({destination.key: destination for destination in found}.values())


def request(method: str, url: str, body: dict[str, Any] | None = None) -> None:
    """Make one HTTP request, with `body` as JSON. Raises DeliveryError unless it is accepted.

    Only the reply's status is read, so a slow or huge reply holds up nothing.
    """
    try:
        with BoundedSession(_TIMEOUT) as session, session.request(method, url, json=body) as reply:
            status = reply.status_code
    except (requests.RequestException, ValueError) as error:
        raise UnreachableError(type(error).__name__) from None
    if not 200 <= status < 300:
        raise (UnreachableError if status in _BUSY else DeliveryError)(f"HTTP status {status}")


def _webhook(name: str, url: str) -> Destination:
    try:
        requests.Request("POST", url).prepare()
    except ValueError:
        raise MmfireError(
            f"{name}: its host or password has characters that cannot be sent"
        ) from None
    return Destination(name, _key(url), partial(_post, url))


def _service(name: str, url: str) -> Destination:
    # A redirected POST goes elsewhere, or becomes a GET that looks like a delivery.
    # Apprise's own time limit uses a shared pool of threads, which one slow service would fill.
    service = apprise.Apprise(asset=apprise.AppriseAsset(http_redirects=False, service_timeout=0))
    if service.add(_DISCORD_API.sub("https://discord.com/api/", url)):
        slots = threading.Semaphore(_MOST_UNFINISHED_CALLS)
        return Destination(name, _key(url), partial(_notify, service, slots))
    if re.search(r"\.office(365)?\.(com|us)/webhook", url):
        raise MmfireError(
            f"{name}: Teams no longer delivers to connector URLs; "
            "make a webhook with Workflows in Teams, and use its URL"
        )
    raise MmfireError(f"{name}: Apprise does not understand this URL; check that it is complete")


def _key(url: str) -> str:
    """A digest of the URL without its password, which could be guessed from a digest."""
    return digest(re.sub(r"(://[^:/@]*):[^/?]*@", r"\1@", url))


def _post(url: str, event: Event, snapshot: Path | None) -> None:
    body = event.to_json() | {"version": WEBHOOK_VERSION}
    if snapshot:
        body["snapshot_jpeg"] = base64.b64encode(snapshot.read_bytes()).decode()
    request("POST", url, body)


def _notify(
    service: apprise.Apprise, slots: threading.Semaphore, event: Event, snapshot: Path | None
) -> None:
    """Apprise cannot be interrupted, so a call that takes too long is left behind in its thread."""
    urgency = apprise.NotifyType.INFO if event.ends else apprise.NotifyType.WARNING
    title, urgency = _TITLES.get(event.kind, (event.kind.replace("_", " ").capitalize(), urgency))
    takes_pictures = all(plugin.attachment_support for plugin in service)
    accepted = threading.Event()

    @limited_replies(_TIMEOUT / 2)
    def send() -> None:
        try:
            if service.notify(
                f"{event} ({event.time})",
                f"Test: {title}" if event.test else title,
                urgency,
                body_format=apprise.NotifyFormat.TEXT,
                attach=str(snapshot) if snapshot and takes_pictures else None,
            ):
                accepted.set()
        finally:
            slots.release()

    if not slots.acquire(blocking=False):
        raise UnreachableError("the service has not finished answering earlier messages")
    thread = threading.Thread(target=send, daemon=True)
    thread.start()
    thread.join(3 * _TIMEOUT)  # a message with a picture may take several requests
    if not accepted.is_set():
        raise DeliveryError("the service refused it, or cannot be reached")


class Delivered(NamedTuple):
    """Which events a destination has accepted, by their numbers in the log."""

    reached: int  # the newest that was accepted
    passed_over: frozenset[int] = frozenset()  # older ones that it has not accepted

    @property
    def complete_to(self) -> int:
        """The number up to which every event was accepted."""
        return min(self.passed_over, default=self.reached + 1) - 1


class DeliveryWorker:
    """Sends the log's events to one destination, and tries again after a failure.

    An event that the destination keeps refusing holds up only the events that refer to it. An
    older receiver may refuse newer kinds, such as verdicts. That delays no alarm, and does not
    count as being stuck, which would stop the heartbeat.
    """

    def __init__(
        self, destination: Destination, log: AlarmLog, progress: Delivered, save: Callable[[], None]
    ) -> None:
        self.destination, self.log, self.progress, self.save = destination, log, progress, save
        self._pause = self._newer_kind_pause = _FIRST_PAUSE

    @property
    def is_stuck(self) -> bool:
        """Whether several tries in a row have failed."""
        return self._pause >= _LONG_PAUSE

    def owed(self) -> list[Event]:
        """The events that the destination has not accepted yet, oldest first."""
        reached, passed_over = progress = self.progress
        later = self.log.after(progress.complete_to)
        return [event for event in later if event.number > reached or event.number in passed_over]

    def run(self, stop: threading.Event) -> None:
        """Deliver until `stop` is set. A new event is tried at once."""
        while not stop.is_set():
            newest = self.log.last_number
            failed = not self._send_pending(stop)
            is_waiting = bool(self.owed())
            due = time.monotonic() + (self._pause if failed else self._newer_kind_pause)
            while self.log.last_number == newest and not stop.wait(_TICK):
                if failed and time.monotonic() >= due:
                    self._pause = min(2 * self._pause, _LONGEST_PAUSE)
                    break
                if is_waiting and time.monotonic() >= due:
                    self._newer_kind_pause = min(2 * self._newer_kind_pause, _LONGEST_PAUSE)
                    break

    def _send_pending(self, stop: threading.Event) -> bool:
        """Returns False if it failed, unless only events of newer kinds were refused."""
        held: dict[str | None, Event] = {}
        refused_kinds: set[str] = set()  # newer ones; their events must stay in order
        failed = False
        for event in self.owed():
            if stop.is_set():
                return False
            is_newer_kind = event.kind not in _KINDS_OF_VERSION_1
            try:
                if event.ends in held or event.alarm in held or event.kind in refused_kinds:
                    raise DeliveryError("an earlier event is still refused")
                self._send(self._with_warning(event))
            except (DeliveryError, OSError) as error:
                if not (held if is_newer_kind else failed):
                    notice = "Event %d did not reach %s (%s); trying again"
                    logger.warning(notice, event.number, self.destination.name, error)
                if isinstance(error, UnreachableError) or not (self.is_stuck or is_newer_kind):
                    return False
                if not self._has_expired(event):
                    held[event.id] = event
                    failed |= not is_newer_kind
                    refused_kinds |= {event.kind} if is_newer_kind else set()
                    continue
                logger.error(
                    "Event %d will not be sent to %s again", event.number, self.destination.name
                )
            if not failed:
                self._pause = _FIRST_PAUSE
            reached, passed_over = self.progress
            passed_over = passed_over.union(e.number for e in held.values()) - {event.number}
            self.progress = Delivered(max(reached, event.number), passed_over)
            self.save()
        if not failed:
            self._pause = _FIRST_PAUSE
        if not held:
            self._newer_kind_pause = _FIRST_PAUSE
        return not failed

    def _with_warning(self, event: Event) -> Event:
        """An end that is delivered after a newer alarm must not read as "all is well"."""
        if not event.ends or event.number > self.progress.reached:
            return event
        kind = event.kind.removesuffix("_ended")
        if (event.camera, kind) in {(other.camera, other.kind) for other in self.log.still_open()}:
            return replace(
                event, message=f"{event.message}; but a LATER {kind} event is still open"
            )
        return event

    def _send(self, event: Event) -> None:
        """A service that takes no picture gets the event without it."""
        snapshot = self.log.snapshot(event)
        try:
            self.destination.send(event, snapshot)
        except (DeliveryError, OSError):
            if not (snapshot and self.is_stuck):
                raise
            self.destination.send(event, None)

    def _has_expired(self, event: Event) -> bool:
        return event.number in self.progress.passed_over and event.age > _GIVEN_UP_AFTER


class DeliveryQueue:
    """A worker for each destination, with their progress saved in `delivered.json`.

    Run each worker in a thread of its own, so that a slow destination delays no other.
    """

    def __init__(self, log: AlarmLog, destinations: list[Destination]) -> None:
        self.log, self.file = log, log.folder / "delivered.json"
        self._lock, known = threading.Lock(), self._read()
        # A new URL often replaces a wrong one, so it gets what is undelivered, but no more.
        backlog = Delivered(
            min((progress.reached for progress in known.values()), default=log.last_number),
            frozenset().union(*(progress.passed_over for progress in known.values())),
        )
        self.workers = [
            DeliveryWorker(destination, log, known.get(destination.key, backlog), self._save)
            for destination in destinations
        ]
        self._save()

    @property
    def is_empty(self) -> bool:
        """Whether every destination has accepted every event."""
        return not any(worker.owed() for worker in self.workers)

    @property
    def is_stuck(self) -> bool:
        """Whether some destination keeps failing."""
        return any(worker.is_stuck for worker in self.workers)

    @property
    def complete_to(self) -> int:
        """The number up to which every destination has accepted every event."""
        numbers = (worker.progress.complete_to for worker in self.workers)
        return min(numbers, default=self.log.last_number)

    def _read(self) -> dict[str, Delivered]:
        last = self.log.last_number  # the log may have been moved away
        try:
            reached = json.loads(self.file.read_text()) if self.file.exists() else {}
            if (version := reached.pop("version", FORMAT_VERSION)) != FORMAT_VERSION:
                raise MmfireError(f"{self.file} has format {version}; upgrade mmfire")
            pending = reached.pop("passed_over", {})
            return {
                key: Delivered(
                    min(number, last), frozenset(n for n in pending.get(key, ()) if n < last)
                )
                for key, number in reached.items()
            }
        except (ValueError, TypeError, AttributeError) as error:
            raise MmfireError(f"{self.file} is damaged; move it away") from error

    def _save(self) -> None:
        with self._lock:
            progress = {worker.destination.key: worker.progress for worker in self.workers}
            reached = {key: delivered.reached for key, delivered in progress.items()}
            pending = {key: sorted(delivered.passed_over) for key, delivered in progress.items()}
            try:
                write_json(
                    self.file, {"version": FORMAT_VERSION, **reached, "passed_over": pending}
                )
            except OSError as error:
                logger.error("The list of delivered events cannot be saved: %s", error)
