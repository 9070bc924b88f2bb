"""Any log that readnext can read, as messages in time order."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from readnext.feed import globo, logs
from readnext.feed.messages import Article, Message, Request


def read(paths: Sequence[Path]) -> Iterator[Message]:
    files = logs.files_in(paths)
    if hourly := globo.hourly_files(files):
        yield from globo.requests(globo.read(hourly))
        return
    views = pl.read_csv(files[0], infer_schema=False).with_columns(pl.col("timestamp").cast(int) * 1000)
    seen = set()
    for reader, article, time, title in views.sort("timestamp", maintain_order=True).iter_rows():
        if article not in seen:
            seen.add(article)
            yield Article("1", time, id=article, title=title or "")
        yield Request("1", time, True, reader, article)
