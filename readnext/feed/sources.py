"""Any log that readnext can read, as messages in time order."""

import heapq
import re
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from readnext.errors import UserError
from readnext.feed import flat_tables, orp
from readnext.feed.files import OnBadLine, OnProgress, files_in, first_bytes, refuse
from readnext.feed.messages import Article, Message, PageMessage
from readnext.feed.orp import logs
from readnext.feed.summary import InputSummary
from readnext.feed.tables import globo, shapes, table_reader
from readnext.feed.tables.layout import Layout
from readnext.feed.tables.table_reader import ViewTable

REORDER_WITHIN = 100_000
"""How many messages early or late a line of an ORP log may be."""

_ORP = re.compile(
    rb'"simple" *: *[{\[]|^item[-_]\w+\t.*\{|^(?=.*"domainid")(?=.*"(flag|img|version)")', re.MULTILINE
)
_TABLE_NAME = re.compile(
    r"\.(csv|tsv|jsonl?|ndjson|parquet|inter|item)(\.gz)?$|access[._-]log", re.IGNORECASE
)
_ARTICLES_NAME = re.compile(r"^(articles|items)(\b|_)|\.item(\.gz)?$", re.IGNORECASE)
# A page's keywords come with each view of it, and would be most of the memory that waiting messages take.
_shared = lru_cache(maxsize=10_000)(dict[str, float])


class Log(NamedTuple):
    summary: InputSummary
    messages: Callable[[OnProgress], Generator[Message]]
    is_streamed: bool = False
    """It is not held in memory, so the summary is complete only once the messages have been read."""


def load(
    paths: Sequence[Path],
    layout: Layout | None = None,
    on_bad_line: OnBadLine = refuse,
    on_progress: OnProgress = lambda _: None,
) -> Log:
    """Opens an export, ORP logs, Globo's hourly files, or tables as `layout` describes."""
    layout, summary = layout or Layout(), InputSummary()
    has_table_options = layout.articles or layout.columns or layout.where
    if flat_tables.is_export(paths):
        if has_table_options or layout.publisher != Layout().publisher:
            raise UserError(f"an export is read whole: for these options, give {paths[0] / 'views'}")
        summary.formats.append("readnext export")
        return Log(summary, lambda told: summary.counting(flat_tables.read(paths[0], told)), is_streamed=True)
    files = _files(paths)
    if is_orp(paths):
        if has_table_options:
            raise UserError("an ORP log has no columns, and its articles are its item updates")
        if layout.publisher != Layout().publisher:
            raise UserError("an ORP log names its own publishers: leave out --publisher")
        summary.formats.append("ORP log")
        return Log(summary, partial(_orp_messages, files, summary, on_bad_line), is_streamed=True)
    if (hourly := globo.hourly_files(files)) and not has_table_options:
        summary.formats.append("Globo")
        summary.columns = {role: [name] for name, role in globo.COLUMNS.items()}
        return Log(summary, ViewTable(globo.read(hourly).to_dict(), [], layout.publisher, summary).messages)
    # A folder may hold notes, and the articles beside the views.
    files = hourly or [file for file in files if file in paths or _TABLE_NAME.search(file.name)] or files
    articles = layout.articles or next(filter(_lists_articles, files), None)
    if articles and (views := [file for file in files if not file.samefile(articles)]):
        files, layout = views, structs.replace(layout, articles=articles)
    return Log(summary, table_reader.read(files, layout, summary, on_bad_line, on_progress).messages)


def read(
    paths: Sequence[Path], layout: Layout | None = None, on_bad_line: OnBadLine = refuse
) -> Iterator[Message]:
    return load(paths, layout, on_bad_line).messages(lambda _: None)


def is_orp(paths: Sequence[Path]) -> bool:
    files = _files(paths)
    return not globo.hourly_files(files) and any(_ORP.search(first_bytes(file)) for file in files)


def timezone(paths: Sequence[Path], layout: Layout) -> str:
    """The publisher's, as far as the layout or the format tells."""
    return layout.timezone or (orp.ZONE.key if flat_tables.is_export(paths) or is_orp(paths) else "UTC")


def _files(paths: Sequence[Path]) -> list[Path]:
    files = files_in(paths)
    if not files:
        raise UserError(f"there are no files in {', '.join(map(str, paths))}")
    for file in files:
        if not file.is_file():
            raise UserError(f"{file} is a pipe or a device, which cannot be read twice: save it to a file")
    return files


def _lists_articles(file: Path) -> bool:
    shape = shapes.of_line(first_bytes(file).partition(b"\n")[0].decode("utf-8-sig", "replace"))
    return shape.is_of_articles if shape else bool(_ARTICLES_NAME.search(file.name))


def _orp_messages(
    files: list[Path], summary: InputSummary, on_bad_line: OnBadLine, on_progress: OnProgress
) -> Generator[Message]:
    def skip(error: UserError) -> None:
        on_bad_line(error)
        summary.left_out["unreadable"] += 1

    records = logs.read(files, skip, on_progress)
    return summary.counting(
        _in_time_order((each.message for each in records if each.message.publisher), skip)
    )


def _in_time_order(messages: Iterable[Message], on_bad_line: OnBadLine) -> Iterator[Message]:
    waiting: list[tuple[int, int, Message]] = []
    now = 0
    for number, message in enumerate(messages, 1):
        if message.time < now:
            if not isinstance(message, Article):  # whose time may be only that of its last edit
                on_bad_line(
                    UserError(f"message {number:,} is over {REORDER_WITHIN:,} places late: sort the log")
                )
                continue
            message.time = now
        if isinstance(message, PageMessage):
            message.keywords = _shared(tuple(message.keywords.items()))
        heapq.heappush(waiting, (message.time, number, message))
        if len(waiting) > REORDER_WITHIN:
            now, _, earliest = heapq.heappop(waiting)
            yield earliest
    yield from (message for _, _, message in sorted(waiting))
