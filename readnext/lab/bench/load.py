"""One run of traffic through a system, with its latency, its cost and the quality of its replies."""

import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from statistics import median
from threading import Event

import psutil
from msgspec import Struct

from readnext.feed import orp
from readnext.feed.messages import PageMessage
from readnext.lab.bench.traffic import Page
from readnext.lab.load.connection import Answer
from readnext.lab.load.sender import Outgoing, send
from readnext.lab.system import System, cpu_seconds
from readnext.storage import health
from readnext.storage.redis.state_parts import CARDS

GENERATOR = "(the load generator)"

_WATCH_SECONDS = 1


class Usage(Struct):
    part: str
    cpu_us_per_message: float
    """Until the workers had caught up."""
    megabytes: float


class Load(Struct):
    """Traffic through NGINX. On a schedule, latency runs from when each message was due."""

    mix: str
    rate: int
    seconds: float
    p50_ms: float
    p99_ms: float
    max_ms: float
    sent: int
    failed: int
    archived: int
    degraded: int
    lag_seconds: float
    """The furthest that any worker was behind, looking once a second."""
    parts: list[Usage]
    list_age_seconds: float
    """The median wait of the oldest message that the recommender's lists did not reflect."""
    max_list_age_seconds: float
    sampling: int
    """At worst, the recommender learned from one reader in this many."""
    catalogue_lag_seconds: float
    """At worst. A withdrawal waits about that long."""
    phase: str = ""
    scored: int = 0
    served_hit_rate: float | None = None
    offline_hit_rate: float | None = None


class Run:
    def __init__(self, system: System) -> None:
        self.messages: list[PageMessage] = []
        self.replies: dict[int, bytes] = {}
        """By the number of the message."""
        self._system = system

    def measure(self, mix: str, pages: Iterable[Page], rate: int | None) -> Load:
        """Without a rate, 32 connections each send as soon as they are answered."""
        system, is_over = self._system, Event()
        archived, degraded = settle(system)
        by_name = system.processes() | {GENERATOR: [psutil.Process()]}
        before = {name: cpu_seconds(processes) for name, processes in by_name.items()}
        with ThreadPoolExecutor(1) as aside:
            watching = aside.submit(_watch, system, is_over)
            try:
                stats = send(system.feed_url, self._outgoing(pages, rate), 128 if rate else 32, self._note)
            finally:
                is_over.set()
        _await_workers(system)
        usage = [
            Usage(
                name,
                (cpu_seconds(processes) - before[name]) / stats.sent * 1e6,
                sum(each.memory_info().rss for each in processes) / 1e6,
            )
            for name, processes in by_name.items()
        ]
        archived_now, degraded_now = settle(system)
        seen = watching.result()
        own = [[each for each in found.lists if each.owner == system.settings.recommender] for found in seen]
        ages = [max(each.lag for each in lists) for lists in own if lists] or [stats.seconds]
        return Load(
            mix,
            rate or round(stats.sent / stats.seconds),
            stats.seconds,
            *(stats.milliseconds(50), stats.milliseconds(99), stats.milliseconds(100)),
            *(stats.sent, stats.failures.total(), archived_now - archived, degraded_now - degraded),
            max(found.lag for found in seen),
            usage,
            median(ages),
            max(ages),
            max((each.sampling for lists in own for each in lists), default=1),
            max((each.lag for found in seen for each in found.lists if each.owner == CARDS), default=0),
        )

    def _outgoing(self, pages: Iterable[Page], rate: int | None) -> Iterator[Outgoing]:
        for number, (message, content) in enumerate(pages):
            self.messages.append(message)
            yield Outgoing(content, number / rate if rate else None, message.reader, number)

    def _note(self, sent: Outgoing, answer: Answer, _: float) -> None:
        if answer.status == 200 and answer.body:
            self.replies[sent.tag] = answer.body


def settle(system: System) -> tuple[int, int]:
    """Waits for the workers to catch up. Returns the messages archived, and the degraded replies."""
    time.sleep(1.2)  # for the gateways to report
    found = _await_workers(system)
    with system.stores() as stores:
        archived = stores.archive.messages.count_documents({"kind": {"$in": orp.KINDS}})
    return archived, sum(member.figures.get("degraded", 0) for member in found.members)


def _await_workers(system: System) -> health.Health:
    with system.stores() as stores:
        for _ in range(1200):
            found = health.check(stores, system.settings.recommenders_of)
            if not (found.lag or found.missing or system.spool_files()):
                break
            time.sleep(0.25)
    return found


def _watch(system: System, is_over: Event) -> list[health.Health]:
    seen = []
    with system.stores() as stores:
        while not is_over.wait(_WATCH_SECONDS):
            seen.append(health.check(stores))
        return [*seen, health.check(stores)]
