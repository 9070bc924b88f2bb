"""How long after its item update a new article is served with neighbours, in a large catalogue.

The articles are simulated: each is three sentences drawn at random from the German data set.
"""

import argparse
import csv
import gzip
import re
import statistics
import tempfile
import time
from http.client import HTTPConnection
from pathlib import Path
from random import Random

from readnext.durations import DAY
from readnext.feed import orp
from readnext.feed.messages import Article, Request
from readnext.feed.orp import encoder
from readnext.lab.system import System

TRIALS = 20


def measure(system: System, texts: list[str]) -> None:
    connection = HTTPConnection("127.0.0.1", system.port)

    def send(message: Article | Request) -> bytes:
        connection.request("POST", "/orp", encoder.to_form(message))
        response = connection.getresponse()
        assert response.status == 200
        return response.read()

    def time_to_neighbours(id: int, twin: int) -> float:
        """The new article has the text of an old one, so the right reply is known. It is no later version."""
        began = time.perf_counter()
        send(Article("1", id=str(id), text=texts[twin - 1], created_at=time.time_ns() // 10**6 - DAY))
        while str(twin) not in orp.decode_reply(
            send(Request("1", article=str(id), opens_page=False)).decode()
        ):
            time.sleep(0.02)
        return time.perf_counter() - began

    for id, text in enumerate(texts, 1):
        send(Article("1", id=str(id), text=text))
    print(
        f"Caught up {time_to_neighbours(len(texts) + 1, 1):.1f} s after the last of {len(texts):,} articles"
    )
    waits = [time_to_neighbours(len(texts) + twin, twin) for twin in range(2, TRIALS + 2)]
    print(f"A new article: median {statistics.median(waits):.2f} s, worst {max(waits):.2f} s")
    for name, (process, *_) in system.processes().items():
        if "models" in name or name == "gateway":
            print(f"Memory of {name}: {process.memory_info().rss / 1e6:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="10kgnad-test.csv.gz")
    parser.add_argument("--articles", type=int, default=100_000)
    parser.add_argument("--search-url", default="")
    options = parser.parse_args()

    with gzip.open(options.data, "rt", encoding="utf-8") as file:
        corpus = " ".join(text for _, text in csv.reader(file, delimiter=";", quotechar="'"))
    sentences, random = re.split(r"(?<=[a-z]\.) ", corpus), Random(0)
    texts = [" ".join(random.sample(sentences, 3)) for _ in range(options.articles)]
    variables = {"READNEXT_RECOMMENDER": "content", "READNEXT_SEARCH_URL": options.search_url}
    with tempfile.TemporaryDirectory() as folder, System(Path(folder), env=variables) as system:
        measure(system, texts)


if __name__ == "__main__":
    main()
