"""Page loads over 30 days of made-up figures from 100 million requests, and how soon a click shows.

python benchmarks/dashboard.py [--articles COUNT]

With --articles, it times an editor's pages over a catalogue of that size instead.
"""

import argparse
import re
import tempfile
import time
from contextlib import closing
from copy import copy
from itertools import count
from pathlib import Path
from statistics import median
from threading import Event, Thread
from urllib import request
from urllib.parse import urlencode

import numpy as np
from catalogue import Client, address, await_rest, train

from readnext.analytics.rollups import BUCKETS, COLUMNS, SPAN_OF_GRAIN, TICK, Rollup, RollupChanges
from readnext.durations import DAY, HOUR, MINUTE
from readnext.experiments.phases import Variant
from readnext.feed import orp
from readnext.feed.messages import Article, Click, Request
from readnext.feed.orp.encoder import to_form
from readnext.lab.load.connection import Connection
from readnext.lab.system import System
from readnext.storage.mongo.experiments import ExperimentStore
from readnext.storage.mongo.metrics import MetricsStore
from readnext.storage.redis.streams import position_at

REQUESTS, DAYS = 100_000_000, 30
PUBLISHERS = ("1", "2", "3", "4", "5")
RECOMMENDERS = ("most-recent", "popular", "read-next")
VALUES = {"device": 4, "region": 300, "category": 40, "widget": 10, "slot": 6, "filler": 3}
ARTICLES_A_DAY, ARTICLES_AN_HOUR = 3000, 800
BUSY_RATE = 200  # enough for the statistics worker to make its longest pauses
PAGES = (
    "/",
    "/?range=24h",
    "/?range=15m",
    "/experiment",
    "/breakdowns",
    "/health",
    "/rules",
    "/preview",
    "/metrics",
)

random = np.random.default_rng(0)


def rows(table, values, span):
    """One publisher's requests in a span of time, dealt out over the values."""
    requests = REQUESTS / DAYS / DAY * span / len(PUBLISHERS) / len(RECOMMENDERS) / len(values)
    names = [(recommender, str(value)) for recommender in RECOMMENDERS for value in values]
    made = random.poisson(requests, len(names))
    clicks = random.binomial(made, 0.02)
    known = {"requests": made, "replies": made, "slots": 6 * made, "clicks": clicks, BUCKETS[3]: made}
    known |= {"readers": made, "d": made, "dd": made, "m": clicks, "mm": clicks, "dm": clicks}
    counts = np.transpose([known.get(column, 0 * made) for column in COLUMNS[table]])
    return dict(zip(names, counts.tolist(), strict=True))


def breakdowns(start, span, articles):
    first = 190_000_000 + start // DAY % 1000 * 300  # 300 new articles a day
    values = {table: range(1, size + 1) for table, size in VALUES.items()} | {
        "hour": range(start % DAY // HOUR, (start % DAY + span) // HOUR),
        "weekday": [(start // DAY + 3) % 7 + 1],
        "article": range(first, first + articles),
        "transition": [f"{a}\0{b}" for a in range(40) for b in range(40 if span == DAY else 4)],
    }
    return {Rollup(table, span, start): rows(table, its, span) for table, its in values.items()}


def traffic(grain, start, end):
    span = SPAN_OF_GRAIN[grain]
    return {
        Rollup("traffic", span, at): rows("traffic", range(at, at + span, grain), span)
        for at in range(start, end, span)
    }


def fill(stores, publisher, end):
    """Writes the statistics worker's rollups: the finer ones only where the pages read them."""
    store, position = MetricsStore(stores.mongo), 0
    store.create_indexes()
    variants = [Variant(name, name) for name in RECOMMENDERS]
    ExperimentStore(stores.mongo).change(publisher, "benchmark", lambda phase: phase.start("test", variants))
    for day in range(end - DAYS * DAY, end, DAY):
        rollups = breakdowns(day, DAY, ARTICLES_A_DAY) | traffic(HOUR, day, day + DAY)
        rollups[Rollup("phase", 0, 1)] = rows("phase", [""], DAY)
        batches = [rollups | traffic(TICK, day, day + 10 * MINUTE)]
        if day in (end - DAYS * DAY, end - DAY):
            batches += [breakdowns(hour, HOUR, ARTICLES_AN_HOUR) for hour in range(day, day + DAY, HOUR)]
            batches += [traffic(MINUTE, day, day + DAY) | traffic(TICK, day + DAY - HOUR, day + DAY)]
        for number, batch in enumerate(batches):
            store.add(publisher, position, position := position_at(day) + number, RollupChanges(batch))


def hour(at):
    return time.strftime("%FT%H:00Z", time.gmtime(at / 1000))


def load(url):
    began = time.perf_counter()
    with request.urlopen(url) as response:
        return response.read().decode(), time.perf_counter() - began


def cpu_seconds(system, names=("dashboard", "mongodb")):
    processes = system.processes()
    return sum(sum(each.cpu_times()[:2]) for name in names for each in processes[name])


def keep_busy(system, stopping):
    with closing(Connection(system.feed_url)) as feed:
        began = time.monotonic()
        for number in count(1):
            if stopping.wait(began + number / BUSY_RATE - time.monotonic()):
                return
            feed.post(to_form(Request("1", reader=str(100 + number))))


def click_waits(system, feed, page):
    """Each click comes as soon as the last has shown: just after a save, which is the worst moment."""
    clicks, waits = re.compile(r'id="clicks".*?class="value">([\d,]+)'), []
    Thread(target=keep_busy, args=(system, stopping := Event()), daemon=True).start()
    time.sleep(5)
    for reader in map(str, range(1, 6)):
        article = orp.decode_reply(feed.post(to_form(Request("1", reader=reader))).body)[0]
        before, began = clicks.search(load(page)[0])[1], time.perf_counter()
        feed.post(to_form(Click("1", reader=reader, clicked=article)))
        while clicks.search(load(page)[0])[1] == before:
            time.sleep(0.05)
        waits.append(time.perf_counter() - began)
    stopping.set()
    return waits


def time_editing(system, client, size, rounds=5):
    def page(path, form=None, **query):
        url, token = f"{system.url}{path}?{urlencode(query | {'publisher': client.publisher})}", "ab" * 16
        body = form and urlencode(form | {"_xsrf": token}).encode()
        return request.Request(url, body, {"Cookie": f"readnext_xsrf={token}"})

    def measure(name, asked, rounds):
        before = cpu_seconds(system, ["dashboard"]), cpu_seconds(system, ["redis", "mongodb"])
        clock = median(load(copy(asked))[1] for _ in range(rounds))  # a request counts its redirects
        own = (cpu_seconds(system, ["dashboard"]) - before[0]) / rounds
        stores = (cpu_seconds(system, ["redis", "mongodb"]) - before[1]) / rounds
        print(f"  {name:28} {clock:6.2f} {own:6.2f} {stores:6.2f}", flush=True)

    print(f"{size:,} articles. Seconds by the clock, and CPU seconds of the dashboard and of the stores:")
    story = address(size // 2)
    measure("the first page opened", page("/articles"), 1)
    for name, asked in {
        "Articles": page("/articles"),
        "a search": page("/articles", q=f"council {size // 2}"),
        "the picker's first letter": page("/articles", q="c"),
        "an article's page": page("/articles", article=story),
        "a block, and Rules again": page("/rules", {"action": "block-article", "article": story}),
        "Rules": page("/rules"),
        "Preview": page("/preview", why=story),
    }.items():
        measure(name, asked, rounds)
    client.call("articles", [{"id": "new", "title": f"Breaking at {time.time()}"}])
    client.call("articles/new")  # it answers once the record is saved
    measure("a search after a change", page("/articles", q="breaking"), 1)
    print(f"The dashboard holds {system.processes()['dashboard'][0].memory_info().rss / 1e6:.0f} MB")


def editing(size):
    with tempfile.TemporaryDirectory() as folder, System(Path(folder)) as system:
        client = Client(system, "1")
        client.publish(size, "Story {}: the council votes on next year's budget".format)
        train(client, size)
        await_rest(system)
        time_editing(system, client, size)


def figures():
    with tempfile.TemporaryDirectory() as folder, System(Path(folder)) as system, system.stores() as stores:
        end = int(time.time() * 1000) // DAY * DAY
        for publisher in PUBLISHERS:
            fill(stores, publisher, end)
        counted = re.search(r"÷ ([\d,]+) requests", load(system.url)[0])[1]
        print(f"{counted} requests. Seconds to load, and CPU seconds of the dashboard and MongoDB:")
        with closing(Connection(system.feed_url)) as feed:
            for id in range(1, 1001):
                feed.post(to_form(Article("1", id=str(id), title=f"Story {id}")))
            time.sleep(3)
            for path in (
                *PAGES,
                f"/breakdowns?from={hour(end - DAYS * DAY + HOUR)}&until={hour(end - HOUR)}",
            ):
                before = cpu_seconds(system)
                times = [load(system.url + path)[1] for _ in range(3)]
                cpu = (cpu_seconds(system) - before) / len(times)
                print(f"{path:58} median {median(times):.2f}, longest {max(times):.2f}, CPU {cpu:.2f}")
            waits = click_waits(system, feed, f"{system.url}/?publisher=1&from={hour(end)}")
            print(f"Among {BUSY_RATE} requests a second, a click was on the page within {max(waits):.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--articles", type=int)
    if size := parser.parse_args().articles:
        editing(size)
    else:
        figures()
