"""The benchmark's phases, each against a real system that is started for the purpose."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from statistics import mean, median
from timeit import timeit

import psutil
from msgspec import Struct, structs

from readnext import process
from readnext.errors import UserError
from readnext.feed import orp
from readnext.feed.messages import Request, View
from readnext.feed.orp import encoder
from readnext.lab.bench import hit_rate
from readnext.lab.bench.load import GENERATOR, Load, Run
from readnext.lab.bench.traffic import Page, RealViews, Traffic
from readnext.lab.load import connection
from readnext.lab.load.sender import Outgoing, send
from readnext.lab.system import System, cpu_seconds, free_port

PHASES = ("requests", "busy", "flat-out", "mixed", "quiet", "burst", "start")
ALL_REQUESTS, MIXED = "all requests", "14% requests"
QUIET_RATE = 200
_BURST = 200
_PLAIN_MESSAGES = 15_000


class Efficiency(Struct):
    """Messages per CPU second, over 32 connections that each send as soon as they are answered."""

    mix: str
    plain: float
    gateways: float
    failed: int
    system: float
    """With NGINX, the stores and the workers."""


class Report(Struct):
    recommender: str = ""
    form_bytes: int = 0
    efficiency: list[Efficiency] = []
    loads: list[Load] = []
    plain_p50_ms: float | None = None
    """Of plain Tornado, called directly at the quiet rate: what waking costs on this machine."""
    burst_seconds: float | None = None
    """From the first view of a burst to a reply that holds its article, under load. None if none did."""
    start_seconds: list[float] = []
    """Of `up` on a folder that it has used before: without data, and after the mixed traffic."""
    help_seconds: float | None = None


@dataclass
class Benchmark:
    """Each load has a new system, so that its replies can be held against an offline replay from nothing."""

    traffic: Traffic
    views: RealViews | None
    """For the loads of requests alone, in place of simulated ones."""
    toml: str
    rate: int
    seconds: float
    compares_offline: bool
    announce: Callable[[str], None]
    report: Report = field(default_factory=Report)
    _offline: float | None = None
    """Of the real views, which are the same in every load."""

    def run(self, phases: Collection[str]) -> Report:
        rate, seconds, report = self.rate, self.seconds, self.report
        report.form_bytes = round(mean(len(content) for _, content in self._pages(ALL_REQUESTS, 1000)))
        if "requests" in phases:
            self._load("requests", ALL_REQUESTS, rate, seconds)
        if "busy" in phases:
            self._load("busy", ALL_REQUESTS, rate, seconds)
        if "flat-out" in phases:
            self._flat_out("flat-out", ALL_REQUESTS)
        if "mixed" in phases:
            self._load("mixed", MIXED, rate, seconds)
            self._flat_out("mixed", MIXED)
        if "quiet" in phases:
            self._load("quiet", MIXED, QUIET_RATE, seconds / 3)
            with _plain_tornado() as (url, _):
                paced = _paced(self.traffic.pages(0.14), QUIET_RATE, seconds / 6)
                report.plain_p50_ms = send(url, paced, 128).milliseconds(50)
        if "burst" in phases:
            self.announce("A burst of views")
            with self._system(MIXED) as system:
                send(system.feed_url, _paced(self.traffic.pages(0.14), rate, seconds / 6))
                report.burst_seconds = _burst(system, self.traffic, rate)
        if "start" in phases:
            self.announce("Starting again")
            self._time_starts()
        return report

    def _pages(self, mix: str, count: float) -> Iterator[Page]:
        if self.views and mix == ALL_REQUESTS:
            return islice(self.views.described_pages(), round(count))
        return islice(self.traffic.described_pages(1 if mix == ALL_REQUESTS else 0.14), round(count))

    @contextmanager
    def _system(self, mix: str) -> Iterator[System]:
        with tempfile.TemporaryDirectory() as folder, System(Path(folder), self.toml) as system:
            self.report.recommender = system.settings.recommender
            if mix == MIXED:
                _start_experiments(system, {article.publisher for article in self.traffic.articles})
            if mix == MIXED or not self.views:
                send(system.feed_url, map(Outgoing, self.traffic.item_updates()))
            yield system

    def _load(self, phase: str, mix: str, rate: int | None, seconds: float) -> Load:
        self.announce(
            f"{phase}: {mix}, " + (f"{rate:,} a second for {seconds:.0f} s" if rate else "flat out")
        )
        with self._system(mix) as system, _busy_process() if phase == "busy" else nullcontext():
            load = (run := Run(system)).measure(mix, self._pages(mix, (rate or self.rate) * seconds), rate)
        load.phase, is_real = phase, self.views is not None and mix == ALL_REQUESTS
        if truth := hit_rate.next_reads(run.messages):
            load.scored, load.served_hit_rate = len(truth), hit_rate.served(truth, run.replies)
            load.offline_hit_rate = self._offline if is_real else None
            if self.compares_offline and load.offline_hit_rate is None:
                self.announce(f"{phase}: the same messages offline")
                articles = () if is_real else self.traffic.articles
                load.offline_hit_rate = hit_rate.offline(
                    truth, articles, run.messages, system.settings, is_live=not is_real
                )
                self._offline = load.offline_hit_rate if is_real else self._offline
        self.report.loads.append(load)
        return load

    def _flat_out(self, phase: str, mix: str) -> None:
        """Plain Tornado runs before and after, so that a change in the machine's speed falls on both."""
        before = self._plain_cost(mix)
        load = self._load(phase, mix, None, self.seconds)
        costs = {each.part: each.cpu_us_per_message / 1e6 for each in load.parts if each.part != GENERATOR}
        plain = 2 / (before + self._plain_cost(mix))
        row = Efficiency(mix, plain, 1 / costs["gateway"], load.failed, 1 / sum(costs.values()))
        self.report.efficiency.append(row)

    def _plain_cost(self, mix: str) -> float:
        """CPU seconds a message."""
        pages = self._pages(mix, min(self.rate * self.seconds, _PLAIN_MESSAGES))
        with _plain_tornado() as (url, plain):
            before = cpu_seconds([plain])
            stats = send(url, (Outgoing(content) for _, content in pages))
            return (cpu_seconds([plain]) - before) / stats.accepted

    def _time_starts(self) -> None:
        with tempfile.TemporaryDirectory() as folder, System(Path(folder), self.toml) as system:
            self.report.recommender, empty = system.settings.recommender, _restart(system)
            send(system.feed_url, map(Outgoing, self.traffic.item_updates()))
            Run(system).measure(MIXED, self._pages(MIXED, self.rate * self.seconds), None)
            self.report.start_seconds = [empty, _restart(system)]
            asking = (timeit(lambda: system.command("--help"), number=1) for _ in range(5))
            self.report.help_seconds = median(asking)


def _restart(system: System) -> float:
    system.stop()
    return timeit(system.start, number=1)


def _start_experiments(system: System, publishers: set[str]) -> None:
    variants = f"served={system.settings.recommender}", "treatment=trending", "--weights=90,10"
    for publisher in publishers:
        if (done := system.run("experiment", "start", publisher, "bench", *variants)).returncode:
            raise UserError(f"could not start an experiment: {done.stderr.strip()}")


def _paced(contents: Iterator[bytes], rate: float, seconds: float) -> Iterator[Outgoing]:
    return (Outgoing(next(contents), number / rate) for number in range(round(rate * seconds)))


@contextmanager
def _busy_process() -> Iterator[None]:
    with process.spawn([sys.executable, "-c", "while True: pass"]) as loop:
        try:
            yield
        finally:
            loop.terminate()


@contextmanager
def _plain_tornado() -> Iterator[tuple[str, psutil.Process]]:
    port = free_port()
    command = [sys.executable, "-P", "-m", "readnext.lab.bench.plain_tornado", str(port)]
    with process.spawn(command, stdout=subprocess.PIPE) as plain:
        try:
            assert plain.stdout
            plain.stdout.readline()
            yield f"http://127.0.0.1:{port}/orp", psutil.Process(plain.pid)
        finally:
            plain.terminate()


def _burst(system: System, traffic: Traffic, rate: int) -> float | None:
    """Readers of one page flock to an article that nobody was reading."""
    source = next(article for article in reversed(traffic.articles) if not article.withdrawn)
    target = structs.replace(source, id="999", title="Breaking", url="", created_at=source.time - 1)
    page = View(source.publisher, article=source.id)
    request = encoder.to_form(Request(source.publisher, article=source.id))
    views = [
        Outgoing(
            encoder.to_form(structs.replace(page, reader=str(reader), article=article)),
            ordering_key=str(reader),
        )
        for article in (source.id, target.id)
        for reader in range(1, _BURST + 1)
    ]
    with ThreadPoolExecutor(1) as aside, closing(connection.Connection(system.feed_url)) as feed:
        background = aside.submit(send, system.feed_url, _paced(traffic.pages(0.14), rate, 6), 128)

        def is_recommended() -> bool:
            """In most replies, since some come from the experiment's other variant."""
            return sum(target.id in orp.decode_reply(feed.post(request).body) for _ in range(9)) > 4

        feed.post(encoder.to_form(target))
        send(system.feed_url, views[:_BURST])
        time.sleep(1)
        if is_recommended():
            return None
        began = time.perf_counter()
        send(system.feed_url, views[_BURST:])
        while not background.done():
            if is_recommended():
                return time.perf_counter() - began
            time.sleep(0.01)
    return None
