"""What the costliest requests take in a large catalogue, against a plain one for as many articles.

python benchmarks/catalogue.py [ARTICLES]

The articles are simulated. All but the oldest 200 are in one section, and have addresses for ids.
"""

import json
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from readnext.feed.messages import Request
from readnext.feed.orp import encoder
from readnext.lab.system import System, cpu_seconds
from readnext.storage.mongo.api_keys import ApiKeys
from readnext.storage.mongo.editorial import RuleStore

ROUNDS, ROUND_SIZE, OLDEST = 4, 150, 200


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


def main(count: int) -> None:
    with tempfile.TemporaryDirectory() as folder, System(Path(folder)) as system:
        usual, capped, repetitive = (Client(system, name) for name in ("1", "2", "3"))
        usual.publish(count, "Story {}".format)
        capped.publish(count, "Story {}".format)
        repetitive.publish(count, lambda n: "Morning briefing" if n >= OLDEST else f"Story {n}")
        newest = [address(n) for n in range(count - 500, count)]
        for reader, pages in (("avid", newest), ("astray", [f"{page}/gone?x=1" for page in newest])):
            usual.call("events", [{"type": "view", "reader": reader, "article": page} for page in pages])
        with system.stores() as stores:
            RuleStore(stores).cap("2", 1, "news")
            for page in newest:
                RuleStore(stores).block_article("2", page)
        await_rest(system)
        cases = {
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
        gateways, spent, listed = system.processes()["gateway"], Counter[tuple[str, int]](), {}
        for case in [*cases] * ROUNDS:
            before = cpu_seconds(gateways)
            listed[case] = min(cases[case]() for _ in range(ROUND_SIZE))
            spent[case] += cpu_seconds(gateways) - before
    print(f"{count:,} articles. Gateways' CPU for each request:")
    for (name, limit), seconds in spent.items():
        each, ratio = 1e6 * seconds / ROUNDS / ROUND_SIZE, seconds / spent["plain", limit]
        print(f"  {name:40} {listed[name, limit]:3} of {limit:3} {each:7.0f} µs {ratio:5.1f}x")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
