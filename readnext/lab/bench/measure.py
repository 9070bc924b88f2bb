"""The benchmark's phases, each against a real system that is started for the purpose."""

import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import islice, takewhile
from pathlib import Path
from statistics import median
from timeit import timeit

import psutil
from msgspec import Struct, structs

from readnext import process
from readnext.errors import UserError
from readnext.feed import orp
from readnext.feed.messages import Request, View
from readnext.feed.orp import encoder
from readnext.lab.bench.traffic import Traffic
from readnext.lab.load import connection
from readnext.lab.load.sender import Outgoing, send
from readnext.lab.system import System, cpu_seconds, free_port
from readnext.storage import health

MIXES = {"14% requests": 0.14, "all requests": 1.0}
QUIET_RATE = 200
_BURST = 200
_ROUNDS = 6


class Efficiency(Struct):
    """Messages per CPU second, over 32 connections that each send as soon as they are answered."""

    mix: str
    plain: float
    gateways: float
    failed: int


class Usage(Struct):
    part: str
    cpu_us_per_message: float
    megabytes: float


class Load(Struct):
    """Traffic on a fixed schedule through NGINX. Latency runs from when each message was due."""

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
    """How far behind the slowest worker was as the traffic ended."""
    parts: list[Usage]


class Report(Struct):
    recommender: str
    form_bytes: int
    efficiency: list[Efficiency]
    loads: list[Load]
    plain_p50_ms: float
    """Of plain Tornado, called directly at the quiet rate: what waking costs on this machine."""
    burst_seconds: float | None
    """From the first view of a burst to a reply that holds its article, under load. None if none did."""
    start_seconds: list[float]
    """Of `up` on a folder that it has used before: without data, and with all that the benchmark sent."""
    help_seconds: float


def run(traffic: Traffic, toml: str, rate: int, seconds: float, announce: Callable[[str], None]) -> Report:
    with tempfile.TemporaryDirectory() as folder, System(Path(folder), toml) as system:
        starts = [_restart(system)]
        announce("Warming up")
        _start_experiments(system, {article.publisher for article in traffic.articles})
        send(system.feed_url, map(Outgoing, traffic.item_updates()))
        send(system.feed_url, _paced(traffic.pages(0.14), rate, seconds / 6))
        loads = []
        for mix, at, length in (
            ("14% requests", rate, seconds),
            ("14% requests", rate * 3 // 2, seconds),
            ("all requests", rate, seconds / 3),
            ("14% requests", QUIET_RATE, seconds / 3),
        ):
            announce(f"{at:,} messages/s for {length:.0f} s, {mix}")
            loads.append(_load(system, traffic, mix, at, length))
        with _plain_tornado() as (url, _):
            plain = send(url, _paced(traffic.pages(0.14), QUIET_RATE, seconds / 6), 128).milliseconds(50)
        announce("A burst of views")
        burst = _burst(system, traffic, rate)
        efficiency = []
        for mix in MIXES:
            announce(f"Plain Tornado against the gateways, {mix}")
            efficiency.append(_efficiency(system, traffic, mix, seconds / 5))
        size = sum(map(len, islice(traffic.pages(0.14), 1000))) // 1000
        announce("Starting again")
        starts.append(_restart(system))
        asking = median(timeit(lambda: system.command("--help"), number=1) for _ in range(5))
        return Report(system.settings.recommender, size, efficiency, loads, plain, burst, starts, asking)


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


def _flat_out(contents: Iterator[bytes], seconds: float) -> Iterator[Outgoing]:
    end = time.monotonic() + seconds
    return map(Outgoing, takewhile(lambda _: time.monotonic() < end, contents))


def _settle(system: System) -> tuple[int, int]:
    """Waits for the workers to catch up. Returns the messages archived, and the degraded replies."""
    time.sleep(1.2)  # for the spools to drain and the gateways to report
    with system.stores() as stores:
        for _ in range(1200):
            if not (found := health.check(stores)).lag:
                break
            time.sleep(0.1)
        archived = stores.archive.messages.count_documents({"kind": {"$in": orp.KINDS}})
    return archived, sum(member.figures.get("degraded", 0) for member in found.members)


def _load(system: System, traffic: Traffic, mix: str, rate: int, seconds: float) -> Load:
    archived, degraded = _settle(system)
    by_name = system.processes() | {"(the load generator)": [psutil.Process()]}
    before = {name: cpu_seconds(processes) for name, processes in by_name.items()}
    stats = send(system.feed_url, _paced(traffic.pages(MIXES[mix]), rate, seconds), 128)
    usage = [
        Usage(
            name,
            (cpu_seconds(processes) - before[name]) / stats.sent * 1e6,
            sum(each.memory_info().rss for each in processes) / 1e6,
        )
        for name, processes in by_name.items()
    ]
    with system.stores() as stores:
        lag = health.check(stores).lag
    archived_now, degraded_now = _settle(system)
    latencies = stats.milliseconds(50), stats.milliseconds(99), stats.milliseconds(100)
    counts = stats.sent, stats.failures.total(), archived_now - archived, degraded_now - degraded
    return Load(mix, rate, stats.seconds, *latencies, *counts, lag, usage)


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


def _efficiency(system: System, traffic: Traffic, mix: str, seconds: float) -> Efficiency:
    """The two take turns, so that a change in the machine's speed falls on both."""
    with _plain_tornado() as (url, plain):
        urls, servers = (url, system.feed_url), ([plain], system.processes()["gateway"])
        accepted, spent, failed = [0, 0], [0.0, 0.0], 0
        rounds = min(math.ceil(seconds), _ROUNDS)
        for side in (0, 1) * rounds:
            before = cpu_seconds(servers[side])
            stats = send(urls[side], _flat_out(traffic.pages(MIXES[mix]), seconds / rounds))
            if side:  # the gateways' work is not over until the replies are stored and the new lists read
                _settle(system)
            spent[side] += cpu_seconds(servers[side]) - before
            accepted[side] += stats.accepted
            failed += stats.failures.total()
    return Efficiency(mix, accepted[0] / spent[0], accepted[1] / spent[1], failed)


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
