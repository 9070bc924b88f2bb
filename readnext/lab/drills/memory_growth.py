"""Whether memory levels off: over months of traffic, or when every message invents something."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import count, islice
from pathlib import Path
from random import Random

from msgspec import Struct

from readnext.durations import DAY, SECOND
from readnext.feed import orp
from readnext.feed.messages import Article, Request, View
from readnext.feed.orp import encoder
from readnext.lab.load.sender import Outgoing, send
from readnext.lab.system import System
from readnext.lab.waiting import until
from readnext.storage import health
from readnext.storage.redis import keys
from readnext.storage.redis.streams import Delivery, appending
from readnext.storage.redis.streams.appending import Admission
from readnext.storage.stores import Stores

Traffic = Iterator[Article | View]

DAYS = 120
_ARTICLES_A_DAY = 300
_CHUNK = 10_000
_OVER_HTTP = 20
"""One message in this many. The rest go straight into the streams, which saves most of the time."""
_SAMPLES = 10


class Sample(Struct):
    messages: int
    megabytes: dict[str, float]
    """Resident memory by process; for Redis, what it has allocated."""


def months(total: int, publishers: int = 1) -> Traffic:
    """Articles fade within a day or two. Readers come in visits, and half of them a new reader's."""
    random, start = Random(0), round(time.time() * SECOND) - DAYS * DAY
    visits, readers, newest = [1] * 200, 1, 0
    for number in range(total):
        now, due = start + number * DAYS * DAY // total, 1 + number * DAYS * _ARTICLES_A_DAY // total
        if due > newest:
            newest += 1
            yield Article(str(1 + newest % publishers), now, id=str(newest), title=f"Story {newest}")
            continue
        if random.random() < 1 / 3:
            readers += (is_new := random.random() < 0.5)
            visits[number % len(visits)] = readers if is_new else random.randint(1, readers)
        reader = visits[number % len(visits)]
        article = max(1, newest - int((2 * _ARTICLES_A_DAY) ** random.random()) + 1)
        yield View(str(1 + reader % publishers), now, reader=str(reader), article=str(article))


def _inventing(make: Callable[[str, int], View]) -> Callable[[int], Traffic]:
    return lambda total: (make(str(number), number) for number in range(1, total + 1))


TRAFFIC: dict[str, Callable[[int], Traffic]] = {
    "months": months,
    "readers": _inventing(lambda id, number: View("1", reader=id, article=str(1 + number % 499))),
    "articles": _inventing(lambda id, number: View("1", reader=str(1 + number % 499), article=id)),
    "publishers": _inventing(lambda id, _: View(id, reader=id, article=id)),
}


def run(folder: Path, traffic: str, total: int, toml: str) -> Iterator[Sample]:
    with System(folder, toml) as system, system.stores() as stores:
        admission, numbers = Admission(system.settings.publishers_per_partition), count()
        messages, sent = TRAFFIC[traffic](total), 0
        for sample in range(1, _SAMPLES + 1):
            while chunk := list(islice(messages, min(_CHUNK, total * sample // _SAMPLES - sent))):
                sent += len(chunk)
                append(stores, [m for at, m in enumerate(chunk) if at % _OVER_HTTP], numbers, admission)
                send(system.feed_url, (Outgoing(encoder.to_form(_asking(m))) for m in chunk[::_OVER_HTTP]))
                until(lambda: health.check(stores).lag < 3, "the workers", 600)
            processes = system.processes().items()
            megabytes = {name: sum(each.memory_info().rss for each in own) / 1e6 for name, own in processes}
            megabytes["redis"] = stores.redis.info("memory")["used_memory"] / 1e6
            yield Sample(sent, megabytes)


def append(
    stores: Stores, messages: list[Article | View], numbers: Iterator[int], admission: Admission
) -> None:
    by_partition, now = defaultdict(list), round(time.time() * SECOND)
    for message in messages:
        message.timed = message.time > 0
        kind = orp.ITEM if isinstance(message, Article) else orp.EVENT
        by_partition[keys.partition_of(message.publisher)].append(
            Delivery(f"{next(numbers):032x}", now, kind, message)
        )
    for partition, deliveries in by_partition.items():
        for start in range(0, len(deliveries), 250):
            appending.append_blocking(stores.redis, partition, deliveries[start : start + 250], admission)


def _asking(message: Article | View) -> Article | Request:
    if isinstance(message, Article):
        return message
    return Request(message.publisher, message.time, reader=message.reader, article=message.article)
