"""What a model worker needs to learn a large made-up archive from nothing.

python benchmarks/starting.py RECOMMENDER...
"""

import shutil
import sys
import tempfile
import time
from collections import defaultdict
from itertools import islice
from pathlib import Path

from msgspec import structs
from recommenders import PAGES_PER_ARTICLE, settle, start

from readnext.feed import orp
from readnext.feed.messages import Article
from readnext.lab.bench import traffic
from readnext.lab.system import cpu_seconds
from readnext.local.stores import opened
from readnext.settings import Settings
from readnext.storage.redis import keys
from readnext.storage.redis.streams import Delivery, position_at

ARTICLES = 30_000
MESSAGES_A_MS = 3
RELEASE_SECONDS = 31  # by then the worker has returned what it freed


def write_archive(folder: Path) -> None:
    made, began = traffic.Traffic(traffic.made_up_samples(), ARTICLES), time.time_ns() // 1_000_000 - 120_000
    pages = (page for page, _ in islice(made.described_pages(0.14), PAGES_PER_ARTICLE * ARTICLES))
    positions, deliveries = defaultdict(list), defaultdict(list)
    for number, message in enumerate([*made.articles, *pages]):
        stamp, kind = began + number // MESSAGES_A_MS, orp.ITEM if type(message) is Article else orp.EVENT
        positions[message.publisher].append(position_at(stamp) + number % MESSAGES_A_MS)
        deliveries[message.publisher].append(
            Delivery(f"{number:032x}", stamp, kind, structs.replace(message, time=stamp))
        )
    with opened(Settings(dir=folder), create=True) as stores:
        stores.archive.create_indexes()
        for publisher, own in deliveries.items():
            stores.archive.add_new(keys.partition_of(publisher), positions[publisher], own)
            stores.streams.admit(keys.partition_of(publisher), {publisher: 0})


def main(*specs: str) -> None:
    with tempfile.TemporaryDirectory() as history:
        write_archive(Path(history))
        for spec in specs:
            with tempfile.TemporaryDirectory() as folder:
                shutil.copytree(history, folder, dirs_exist_ok=True)
                with start(Path(folder), spec) as system:
                    settle(system, spec)
                    [worker] = system.processes()["worker models"]
                    seconds = cpu_seconds([worker])
                    time.sleep(RELEASE_SECONDS)
                    print(f"{spec}: {seconds:.0f} CPU s, {worker.memory_info().rss / 1e6:.0f} MB", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
