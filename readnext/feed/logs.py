"""Offline logs of an ORP feed: the 2013 and 2014 data sets, Idomaar files and the ORP log itself."""

import gzip
import heapq
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from readnext.durations import SECOND
from readnext.errors import UserError
from readnext.feed import form, orp
from readnext.feed.messages import AnyMessage, Article

_LOG_TIME = re.compile(r"[,\t](\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:[,.]\d+)?|\d{10,13})$")
_SKIPPED = ("null", "#", "prediction\t")


class Record(NamedTuple):
    kind: str
    body: str
    message: AnyMessage
    """Its time is the body's own, else the log's, else the previous line's, else 0."""
    logged_at: int | None = None
    """The log's time, if the body has none of its own."""


def _refuse(error: UserError) -> None:
    raise error


def files_in(paths: Iterable[Path]) -> list[Path]:
    """The files named, and the visible files of the folders named."""
    files: list[Path] = []
    for path in paths:
        if not path.exists():
            raise UserError(f"{path}: no such file or folder")
        files += sorted(filter(Path.is_file, path.glob("[!.]*"))) if path.is_dir() else [path]
    return files


def read(
    paths: Iterable[Path],
    on_bad_line: Callable[[UserError], None] = _refuse,
    on_progress: Callable[[int], None] = lambda _: None,
) -> Iterator[Record]:
    """Merges the files by time, keeping each one's own order. Progress is in bytes of file read."""
    files = (_read_file(path, on_bad_line, on_progress) for path in files_in(paths))
    return heapq.merge(*files, key=lambda record: record.message.time)


def format_line(kind: str, body: str, time: int) -> str:
    """A line of an ORP log. Raw tabs and line breaks can only be JSON white space, so spaces do."""
    moment = datetime.fromtimestamp(time // SECOND, orp.ZONE)
    body = body.strip().replace("\n", " ").replace("\r", " ").replace("\t", " ")
    return f"{kind}\t{body},{moment:%Y-%m-%d %H:%M:%S},{time % SECOND:03}\n"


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
    moment = datetime.fromtimestamp(time / SECOND, orp.ZONE)
    later = round(moment.replace(fold=1).timestamp() * SECOND)
    return min(time, later, key=lambda reading: abs(reading - previous))


def _read_file(
    path: Path, on_bad_line: Callable[[UserError], None], on_progress: Callable[[int], None]
) -> Iterator[Record]:
    time = reported = number = 0
    with path.open("rb") as file:
        lines = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        try:
            while raw := lines.readline(4 * form.MAX_BYTES):
                number += 1
                if len(raw) == 4 * form.MAX_BYTES:
                    raise UserError(f"{path}, line {number}: too long to be a message")
                if number % 256 == 0:
                    on_progress(file.tell() - reported)
                    reported = file.tell()
                try:
                    line = raw.decode("utf-8-sig").strip()
                    if not line or line.startswith(_SKIPPED):
                        continue
                    record = parse_line(line, time)
                except (UserError, UnicodeDecodeError) as error:
                    on_bad_line(UserError(f"{path}, line {number}: {error}"))
                    continue
                time = record.message.time
                yield record
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise UserError(f"{path}: damaged after line {number}: {error}") from None
        on_progress(file.tell() - reported)
