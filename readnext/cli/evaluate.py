from pathlib import Path
from typing import Annotated

import typer

commands = typer.Typer()


@commands.command()
def evaluate(
    data: Path,
    recommender: Annotated[list[str], typer.Option("--recommender", "-r")],
    score_from: str = "1970-01-01T00:00:00Z",
    score_until: str = "2200-01-01T00:00:00Z",
    publish_every: str = "10s",
    sample: float = 1.0,
    language: str | None = None,
    timezone: str = "UTC",
) -> None:
    """Replay a log, and score what each recommender would have shown."""
    from datetime import datetime
    from math import log2
    from zlib import crc32

    from readnext.durations import MINUTE, Duration
    from readnext.feed import sources
    from readnext.lab.evaluation.future import Future
    from readnext.lab.offline import OfflineSite
    from readnext.recommenders import registry
    from readnext.recommenders.base import Publisher
    from msgspec.structs import replace

    start, end = (int(datetime.fromisoformat(t).timestamp() * 1000) for t in (score_from, score_until))
    chains = {spec: registry.chain_for(spec) for spec in recommender}
    site = OfflineSite(Publisher("1", language, timezone), chains, Duration.parse(publish_every))
    count, hits, gains = 0, dict.fromkeys(chains, 0), dict.fromkeys(chains, 0.0)
    for message, moment in Future(6 * MINUTE).follow(sources.read([data]), start, end):
        site.add(message)
        if moment and moment.next_read and crc32(message.reader.encode()) < sample * 2**32:
            count += 1
            request = replace(message, limit=20)
            for spec in chains:
                if moment.next_read in (articles := site.ask(request, spec).articles):
                    rank = articles.index(moment.next_read)
                    hits[spec] += rank < 6
                    gains[spec] += 1 / log2(rank + 2)
    for spec in chains:
        print(f"{spec}  requests {count}  HR@6 {hits[spec] / count:.4f}  NDCG@20 {gains[spec] / count:.4f}")
