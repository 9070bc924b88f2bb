"""What the costliest requests take in a large catalogue, against a plain one for as many articles.

python benchmarks/catalogue.py [--articles COUNT] [--only replies|filters|newsletters]...

The articles and readers are simulated. All but the oldest 200 articles are in one section, and have addresses
for ids.
"""

import argparse
import json
import random
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from readnext.feed.messages import Request, View
from readnext.feed.orp import encoder
from readnext.lab.system import System, cpu_seconds
from readnext.storage.mongo.api_keys import ApiKeys
from readnext.storage.mongo.editorial import RuleStore
from readnext.storage.redis import keys

ROUNDS, ROUND_SIZE, OLDEST = 4, 250, 200
VIEWS, VIEWED, NEWSLETTER_READERS, HISTORY = 4000, 400, 100_000, 10

Cases = dict[tuple[str, int], Callable[[], int]]
"""By name and limit. Each makes one request, and returns the length of its list."""


class Client:
    def __init__(self, system: System, publisher: str) -> None:
        self.publisher, self._port = publisher, system.port
        with system.stores() as stores:
            self._key = ApiKeys(stores).create(publisher, "write")
        time.sleep(1)

    def call(self, path: str, body: Any = None) -> Any:
        content = body if body is None or isinstance(body, bytes) else json.dumps(body)
        connection = HTTPConnection("127.0.0.1", self._port)
        target = path if path == "/orp" else f"/v1/{self.publisher}/{path}"
        connection.request(
            "POST" if body else "GET", target, content, {"Authorization": f"Bearer {self._key}"}
        )
        response = connection.getresponse()
        answer = json.load(response)
        connection.close()
        assert response.status == 200, answer
        return answer

    def ask(self, **query: Any) -> Callable[[], int]:
        return lambda: len(self.call(f"recommendations?{urlencode(query, doseq=True)}")["items"])

    def ask_by_orp(self) -> int:
        return len(self.call("/orp", encoder.to_form(Request(self.publisher)))["recs"]["ints"]["3"])

    def publish(self, count: int, headline: Callable[[int], str]) -> None:
        def article(n: int) -> dict[str, Any]:
            return {
                "id": str(n + 1) if n < OLDEST else address(n),
                "title": headline(n),
                "categories": ["art" if n < OLDEST else "news", f"tag {n % 5000}"],
                "properties": {
                    "edition": n % 1000,
                    "paywall": n % 1000 != 500,
                    "region": n % 32,
                    "desk": n % 31,
                    "archive": n < count // 1000,
                },
                "published_at": datetime.fromtimestamp(start + n, UTC).isoformat(),
            }

        start = time.time() - count - 60
        for first in range(0, count, 1000):
            self.call("articles", [article(n) for n in range(first, min(first + 1000, count))])


def address(n: int) -> str:
    return f"https://news.example/story-{n}"


def await_rest(system: System) -> None:
    workers = [each[0] for name, each in system.processes().items() if name.startswith("worker")]
    while True:
        before = cpu_seconds(workers)
        time.sleep(2)
        if cpu_seconds(workers) - before < 0.4:
            return


def costly_replies(system: System, usual: Client, count: int) -> Cases:
    capped, repetitive = (Client(system, name) for name in ("2", "3"))
    capped.publish(count, "Story {}".format)
    repetitive.publish(count, lambda n: "Morning briefing" if n >= OLDEST else f"Story {n}")
    newest = [address(n) for n in range(count - 500, count)]
    for reader, pages in (("avid", newest), ("astray", [f"{page}/gone?x=1" for page in newest])):
        usual.call("events", [{"type": "view", "reader": reader, "article": page} for page in pages])
    with system.stores() as stores:
        RuleStore(stores).cap("2", 1, "news")
        for page in newest:
            RuleStore(stores).block_article("2", page)
    return {
        ("plain", 6): usual.ask(),
        ("ORP, which can name only the oldest", 6): usual.ask_by_orp,
        ("a rare category", 6): usual.ask(category="art"),
        ("the newest 100 excluded", 6): usual.ask(exclude=newest[-100:]),
        ("the newest 500 read", 6): usual.ask(reader="avid"),
        ("500 unknown pages read", 6): usual.ask(reader="astray"),
        ("500 blocked, and the section capped", 6): capped.ask(),
        ("one headline on nearly all", 6): repetitive.ask(),
        ("plain", 100): usual.ask(limit=100),
        ("the newest excluded", 100): usual.ask(limit=100, exclude=newest[-1]),
        ("the newest 500 read", 100): usual.ask(limit=100, reader="avid"),
        ("500 blocked, and the section capped", 100): capped.ask(limit=100),
    }


def narrow_filters(client: Client) -> Cases:
    """Each but the last passes a thousandth of the articles."""
    return {
        ("plain", 6): client.ask(),
        ("one value", 6): client.ask(filter="edition:7"),
        ("not a value", 6): client.ask(filter="-paywall:true"),
        ("two filters of 3% each", 6): client.ask(filter=["region:3", "desk:5"]),
        ("any of five categories", 6): client.ask(filter="category:tag 1|tag 2|tag 3|tag 4|tag 5"),
        ("only the oldest", 6): client.ask(filter="archive:true"),
        ("a filter that nothing passes", 6): client.ask(filter="edition:none"),
        ("plain", 100): client.ask(limit=100),
        ("one value", 100): client.ask(limit=100, filter="edition:7"),
    }


def train(client: Client, count: int) -> None:
    """So that the recommenders have full lists, which a filter has to go through."""
    draw = random.Random(1)
    pages = draw.choices(range(count - VIEWED, count), range(1, VIEWED + 1), k=VIEWS)
    views = [{"type": "view", "reader": f"r-{at // 4}", "article": address(n)} for at, n in enumerate(pages)]
    for first in range(0, VIEWS, 1000):
        client.call("events", views[first : first + 1000])


def compare(system: System, cases: Cases) -> None:
    await_rest(system)
    gateways, spent, listed = system.processes()["gateway"], Counter[tuple[str, int]](), {}
    for case in [*cases] * ROUNDS:
        before = cpu_seconds(gateways)
        listed[case] = min(cases[case]() for _ in range(ROUND_SIZE))
        spent[case] += cpu_seconds(gateways) - before
    for (name, limit), seconds in spent.items():
        each, ratio = 1e6 * seconds / ROUNDS / ROUND_SIZE, seconds / spent["plain", limit]
        print(f"  {name:40} {listed[name, limit]:3} of {limit:3} {each:7.0f} µs {ratio:5.1f}x", flush=True)


def newsletters(system: System, client: Client, count: int) -> None:
    """The histories go straight into Redis, so no model has learnt from them."""
    draw, now = random.Random(2), round(time.time() * 1000)
    batches = [[f"n-{first + n}" for n in range(1000)] for first in range(0, NEWSLETTER_READERS, 1000)]
    pages = list(map(address, range(count - VIEWED, count)))
    with system.stores() as stores:
        for readers in batches:
            views = (
                (now, View(client.publisher, now - HISTORY + at, reader=reader, article=page))
                for reader in readers
                for at, page in enumerate(draw.sample(pages, HISTORY))
            )
            stores.histories.add(keys.partition_of(client.publisher), views)
    await_rest(system)
    processes = [process for named in system.processes().values() for process in named]
    before, began, lengths, distinct = cpu_seconds(processes), time.monotonic(), Counter[int](), set()
    for readers in batches:
        for each in client.call("newsletters", {"readers": readers})["lists"]:
            lengths[len(each["items"])] += 1
            distinct.add(hash(tuple(item["id"] for item in each["items"])))
    cpu, wall = cpu_seconds(processes) - before, time.monotonic() - began
    print(f"{lengths[6]:,} full lists, {len(distinct):,} different, for {NEWSLETTER_READERS:,} readers:")
    print(f"  {cpu:.1f} CPU seconds in all the system's processes, {wall:.1f} s by the clock")


def main(count: int, parts: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder, System(Path(folder)) as system:
        client = Client(system, "1")
        client.publish(count, "Story {}".format)
        print(f"{count:,} articles. Gateways' CPU for each request:", flush=True)
        if "replies" in parts:
            compare(system, costly_replies(system, client, count))
        train(client, count)
        if "filters" in parts:
            compare(system, narrow_filters(client))
        if "newsletters" in parts:
            newsletters(system, client, count)


if __name__ == "__main__":
    every_part = ["replies", "filters", "newsletters"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--articles", type=int, default=100_000)
    parser.add_argument("--only", choices=every_part, action="append")
    options = parser.parse_args()
    main(options.articles, options.only or every_part)
