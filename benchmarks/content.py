"""How long `content` takes to give a new article its neighbours, in a large catalogue.

The articles are simulated: each is three sentences drawn at random from the German data set.
"""

import argparse
import csv
import gzip
import re
import statistics
import time
from pathlib import Path
from random import Random

import psutil

from readnext.feed.messages import Article, Request
from readnext.lab.offline import OfflineSite
from readnext.recommenders import registry
from readnext.recommenders.base import Publisher
from readnext.storage.search import index_opener

NOW = 1_700_000_000_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="10kgnad-test.csv.gz")
    parser.add_argument("--articles", type=int, default=100_000)
    parser.add_argument("--search-url")
    options = parser.parse_args()

    with gzip.open(options.data, "rt", encoding="utf-8") as file:
        texts = [text for _, text in csv.reader(file, delimiter=";", quotechar="'")]
    sentences, random = re.split(r"(?<=[a-z]\.) ", " ".join(texts)), Random(0)
    opener = index_opener(options.search_url, "benchmark") if options.search_url else None
    chains = {"content": [("content", registry.create("content"))]}
    site = OfflineSite(Publisher("1", open_index=opener), chains)

    def time_to_neighbours(label: str, rounds: int, articles: int) -> None:
        """Adds articles, then runs the worker's batches until the last of them has a full reply."""
        walls, cpus = [], []
        for _ in range(rounds):
            for _ in range(articles):
                id = str(len(site.learner.catalogue.entries))
                site.add(Article("1", NOW, id=id, text=" ".join(random.sample(sentences, 3))))
            wall, cpu = time.perf_counter(), time.process_time()
            while len(site.ask(Request("1", NOW, article=id), "content").articles) < 6:
                site.publish()
            walls.append(time.perf_counter() - wall)
            cpus.append(time.process_time() - cpu)
        wall, cpu = statistics.median(walls), statistics.median(cpus)
        print(f"{label}: median {wall:.3f} s (CPU {cpu:.3f} s), worst {max(walls):.3f} s", flush=True)

    time_to_neighbours(f"Loading {options.articles:,} articles", 1, options.articles)
    time_to_neighbours("A new article, while the others' lists are still being made", 10, 1)
    print(f"Memory: {psutil.Process().memory_info().rss / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
