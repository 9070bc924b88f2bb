"""What idle publishers cost: the whole system's CPU without any, and at two times after their last message.

python benchmarks/idle.py [PUBLISHERS]
"""

import sys
import tempfile
import time
from pathlib import Path

from readnext.feed.messages import Article, Request
from readnext.feed.orp import encoder
from readnext.lab.bench.load import settle
from readnext.lab.load.sender import Outgoing, send
from readnext.lab.system import System, cpu_seconds

ARTICLES = 10
SECONDS = 20


def measure(system: System, when: str) -> None:
    processes = [each for own in system.processes().values() for each in own]
    before = cpu_seconds(processes)
    time.sleep(SECONDS)
    print(f"{when}: {(cpu_seconds(processes) - before) / SECONDS:.1%} of a core", flush=True)


def main(publishers: int = 500) -> None:
    with tempfile.TemporaryDirectory() as folder, System(Path(folder)) as system:
        time.sleep(12)
        measure(system, "No publisher")
        now = time.time_ns() // 1_000_000
        messages = (
            message
            for publisher in map(str, range(1, publishers + 1))
            for n in range(1, ARTICLES + 1)
            for message in (
                Article(publisher, now, id=str(n), title=f"Story {n}"),
                Request(publisher, now, reader=str(n % 3 + 1), article=str(n)),
            )
        )
        send(system.feed_url, (Outgoing(encoder.to_form(message)) for message in messages))
        settle(system)
        began = time.monotonic()
        for idle in (25, 120):
            time.sleep(began + idle - time.monotonic())
            measure(system, f"{publishers} publishers, idle for {idle} s")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
