"""Turns logs into a timed run of ORP messages."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from readnext.durations import NEVER, SECOND
from readnext.errors import UserError
from readnext.feed.files import OnBadLine, OnProgress, files_in
from readnext.feed.messages import Article, Message, PageMessage
from readnext.feed.orp import encoder, form, logs
from readnext.feed.tables import globo
from readnext.lab.load.connection import Answer
from readnext.lab.load.sender import Outgoing

Posts = Iterator[tuple[Message, bytes]]


def read(
    paths: Sequence[Path],
    start: int | None,
    end: int | None,
    on_bad_line: OnBadLine,
    on_progress: OnProgress,
) -> Posts:
    """Each message with the form that carries it."""
    files = files_in(paths)
    start, end = start or 0, end or NEVER
    if hourly := globo.hourly_files(files):
        yield from _read_globo(hourly, start, end, on_progress)
        return
    for file in files:
        if {".csv", ".parquet"} & {*file.suffixes}:
            raise UserError(f"{file} is a table, not a log of a feed: load it with `readnext import`")
    for record in logs.read(files, on_bad_line, on_progress):
        if start <= record.message.time < end:
            body = record.body
            if record.logged_at:  # a live request has no time of its own, so the log's must go with it
                fields = body.rstrip().removesuffix("}").rstrip()
                body = f'{fields}{"" if fields.endswith("{") else ","}"timestamp":{record.logged_at}}}'
            yield record.message, form.wrap(record.kind, body)


def schedule(posts: Posts, speed: float | None, rate: float | None) -> Iterable[Outgoing]:
    """At a multiple of the log's own pace, at a fixed rate, or else as fast as it is answered."""
    first = 0
    for number, (message, content) in enumerate(posts):
        first = first or message.time
        due = number / rate if rate else (message.time - first) / SECOND / speed if speed else None
        reader = message.reader if isinstance(message, PageMessage) else None
        yield Outgoing(
            content, due, f"item {message.id}" if isinstance(message, Article) else reader, message
        )


def prediction_line(number: int, request: PageMessage, answer: Answer, seconds: float) -> str:
    """In the format that the official evaluator reads."""
    reply = " ".join(answer.body.decode(errors="replace").split()) if answer.status == 200 else ""
    ids = f"{request.article or 0}\t{request.reader or 0}\t{request.publisher or 0}"
    return f"prediction\t{number}\t{request.time}\t{round(seconds * SECOND)}\t{ids}\t{reply}\n"


def _read_globo(files: list[Path], start: int, end: int, on_progress: OnProgress) -> Posts:
    import polars as pl

    views = globo.read(files).filter(pl.col("time").is_between(start, end, closed="left"))
    # ORP takes 0 to mean "none", and Globo's ids begin there.
    for request in globo.requests(views.with_columns(pl.exclude("time") + 1), on_progress):
        yield request, encoder.to_form(request)
