"""Offline logs of an ORP feed: the 2013 and 2014 data sets, Idomaar files and the ORP log itself."""

import heapq
import io
import re
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from readnext.durations import SECOND
from readnext.errors import UserError
from readnext.feed import orp
from readnext.feed.files import OnBadLine, OnProgress, decompressed, files_in, refuse
from readnext.feed.messages import AnyMessage, Article
from readnext.feed.orp import form

_LOG_TIME = re.compile(r"[,\t](\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:[,.]\d+)?|\d{10,13})$")
_LONGEST_LINE = 4 * form.MAX_BYTES
_SKIPPED = ("null", "#", "prediction\t")


class Record(NamedTuple):
    kind: str
    body: str
    message: AnyMessage
    """Its time is the body's own, else the log's, else the previous line's, else 0."""
    logged_at: int | None = None
    """The log's time, if the body has none of its own."""


def read(
    paths: Iterable[Path], on_bad_line: OnBadLine = refuse, on_progress: OnProgress = lambda _: None
) -> Iterator[Record]:
    """Merges the files by time, keeping each one's own order."""
    files = files_in(paths)
    size, done = sum(file.stat().st_size for file in files), dict[Path, int]()

    def on_position(path: Path, position: int) -> None:
        done[path] = position
        on_progress(sum(done.values()) / size)

    records = (_read_file(path, on_bad_line, on_position) for path in files)
    return heapq.merge(*records, key=lambda record: record.message.time)


def format_line(kind: str, body: str, time: int) -> str:
    """A line of an ORP log. Raw tabs and line breaks can only be JSON white space, so spaces do."""
    body = body.strip().replace("\n", " ").replace("\r", " ").replace("\t", " ")
    return f"{kind}\t{body},{_local_time(time // SECOND)},{time % SECOND:03}\n"


@lru_cache(maxsize=16)
def _local_time(second: int) -> str:
    return datetime.fromtimestamp(second, orp.ZONE).isoformat(" ")[:19]


def parse_line(line: str, previous_time: int = 0) -> Record:
    name, logged = None, None
    if line.startswith("{"):
        body = line
    else:
        name, _, body = line.partition("\t")
        columns = body.split("\t")
        if len(columns) >= 3 and not body.startswith("{"):  # Idomaar
            logged, body = columns[1], columns[2]
        elif tail := _LOG_TIME.search(body, len(body) - 32):
            logged, body = tail[1], body[: tail.start()]
        if not body:
            raise UserError("expected a JSON object, or a message type, a tab and a JSON object")
    kind, message = orp.decode(orp.kind_named(name) if name else None, body)
    if message.time:
        return Record(kind, body, message)
    logged_at = _log_time(logged, previous_time)
    edited = (message.updated_at or message.created_at) if isinstance(message, Article) else None
    message.time, message.timed = logged_at or edited or previous_time, False
    return Record(kind, body, message, logged_at)


def _log_time(text: str | None, previous: int) -> int | None:
    time = orp.to_time(text and text.replace(",", "."))
    if time is None:
        return None
    # When summer time ends an hour is written twice: take the reading nearer to the line before.
    when = datetime.fromtimestamp(time / SECOND, orp.ZONE)
    later = round(when.replace(fold=1).timestamp() * SECOND)
    return min(time, later, key=lambda reading: abs(reading - previous))


def _read_file(
    path: Path, on_bad_line: OnBadLine, on_position: Callable[[Path, int], None]
) -> Iterator[Record]:
    time = 0
    with (
        path.open("rb") as file,
        decompressed(file) as content,
        io.TextIOWrapper(content, "utf-8", "surrogateescape") as lines,
    ):
        for number, raw in enumerate(iter(partial(lines.readline, _LONGEST_LINE), ""), 1):
            if len(raw) == _LONGEST_LINE:
                raise UserError(f"{path}, line {number}: too long to be a message")
            if number % 256 == 0 and file.seekable():  # a pipe has no position
                on_position(path, file.tell())
            try:
                line = raw.removeprefix("\ufeff").strip()
                if not line or line.startswith(_SKIPPED):
                    continue
                record = parse_line(line, time)
            except UnicodeError:  # from the JSON decoder, at an escaped byte
                on_bad_line(UserError(f"{path}, line {number}: it is not UTF-8 text: save the log as UTF-8"))
            except UserError as error:
                on_bad_line(UserError(f"{path}, line {number}: {error}"))
            else:
                time = record.message.time
                yield record
