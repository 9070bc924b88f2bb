"""What each recommender costs to serve, through NGINX, on made-up traffic.

Each gets a system of its own, started on a copy of one history.
"""

import argparse
import shutil
import tempfile
import time
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import psutil

from readnext.cli.output import print_table, remark
from readnext.errors import UserError
from readnext.feed.messages import Click
from readnext.feed.orp import encoder
from readnext.lab.bench import traffic
from readnext.lab.load.sender import Outgoing, send
from readnext.lab.system import System, cpu_seconds
from readnext.recommenders import registry
from readnext.storage import health

BASELINE = "trending"
RATE, SECONDS = 500, 6
PAGES_PER_ARTICLE = 10
# Their usual first batch is longer than the history.
SPECS = {name: f"{name}:batch_size=5000" for name in ("itemcf-tanimoto", "itemcf-llr")}


class Cost(NamedTuple):
    learning_seconds: float
    gateways: float
    worker: float
    yardstick: float
    """The CPU of NGINX and the sender, whose work is always the same: it tells the machine's speed."""
    p50_ms: float
    p99_ms: float
    own_slots: float
    megabytes: float


def start(folder: Path, spec: str) -> System:
    return System(folder, env={"READNEXT_RECOMMENDER": spec})


def settle(system: System, spec: str) -> None:
    """Until the recommender has learnt from everything, and has no work queued."""
    worker = system.processes()["worker models"]
    with system.stores() as stores:
        while True:
            before = cpu_seconds(worker)
            time.sleep(0.5)
            found = health.check(stores)
            is_listed = any(each.owner == spec for each in found.lists)
            if is_listed and not found.lag and cpu_seconds(worker) - before < 0.05:
                return


def record_history(folder: Path, pages: traffic.Traffic) -> None:
    clicks = (Click(each.publisher, reader=each.id, clicked=each.id) for each in pages.articles[:600])
    with start(folder, BASELINE) as system:
        history = islice(pages.pages(0.14), PAGES_PER_ARTICLE * len(pages.articles))
        for contents in pages.item_updates(), map(encoder.to_form, clicks), history:
            send(system.feed_url, map(Outgoing, contents))
        settle(system, BASELINE)


def measure(history: Path, pages: traffic.Traffic, spec: str) -> Cost:
    def requests(seconds: int) -> list[Outgoing]:
        return [Outgoing(each, n / RATE) for n, each in enumerate(islice(pages.pages(1), RATE * seconds))]

    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(history, folder, dirs_exist_ok=True)
        with start(Path(folder), spec) as system, system.stores() as stores:
            settle(system, spec)
            processes = system.processes()
            watched = (
                processes["gateway"],
                processes["worker models"],
                [*processes["nginx"], psutil.Process()],
            )
            learning = cpu_seconds(processes["worker models"])
            send(system.feed_url, requests(1), 128)
            messages, began = requests(SECONDS), time.time_ns() // 1_000_000
            before = list(map(cpu_seconds, watched))
            stats = send(system.feed_url, messages, 128)
            assert not stats.failures, stats.failures
            settle(system, spec)
            spent = [
                (cpu_seconds(each) - was) / stats.sent for each, was in zip(watched, before, strict=True)
            ]
            replies = stores.archive.deliveries(start=began, replies=True)
            fillers = Counter(name for reply in replies for name in reply.message.filled_by)
            megabytes = processes["worker models"][0].memory_info().rss / 1e6
    latencies = stats.milliseconds(50), stats.milliseconds(99)
    return Cost(learning, *spent, *latencies, fillers[spec] / fillers.total(), megabytes)


def show(costs: dict[str, Cost]) -> None:
    base = costs[BASELINE]
    print(
        f"{BASELINE}: {base.gateways * 1e6:.0f} us in the gateways, {base.worker * 1e6:.0f} us in the worker"
    )
    rows = (
        (
            name,
            f"{cost.gateways / cost.yardstick / (base.gateways / base.yardstick):.1f}x",
            f"{cost.worker / cost.yardstick / (base.worker / base.yardstick):.1f}x",
            f"{cost.p50_ms:.1f} ms",
            f"{cost.p99_ms:.0f} ms",
            f"{cost.own_slots:.0%}",
            f"{cost.learning_seconds:.1f} s",
            f"{cost.megabytes:.0f} MB",
        )
        for name, cost in costs.items()
    )
    print_table(("Recommender", "Gateways", "Worker", "p50", "p99", "Own slots", "Start", "Memory"), rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recommenders", nargs="*", default=registry.names())
    parser.add_argument("--articles", type=int, default=traffic.ARTICLES)
    options = parser.parse_args()

    pages, costs = traffic.Traffic(traffic.made_up_samples(), options.articles), {}
    with tempfile.TemporaryDirectory() as history:
        record_history(Path(history), pages)
        for name in dict.fromkeys([BASELINE, *options.recommenders]):
            try:
                registry.create(name)
            except UserError as error:
                remark(f"Left out {name}: {error}")
            else:
                costs[name] = measure(Path(history), pages, SPECS.get(name, name))
    show(costs)


if __name__ == "__main__":
    main()
