"""Any log that readnext can read, as messages in time order."""

import heapq
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from msgspec import structs

from readnext.errors import UserError
from readnext.feed import orp
from readnext.feed.files import OnBadLine, OnProgress, files_in, first_bytes, refuse
from readnext.feed.messages import Article, Message, PageMessage
from readnext.feed.orp import logs
from readnext.feed.tables import globo, table_reader
from readnext.feed.tables.table_reader import Layout

REORDER_WITHIN = 100_000
"""How many messages early or late a line of an ORP log may be."""

_ORP = re.compile(
    rb'"simple" *: *[{\[]|^item[-_]\w+\t.*\{|^(?=.*"domainid")(?=.*"(flag|img|version)")', re.MULTILINE
)
_TABLE_NAME = re.compile(r"\.(csv|tsv|jsonl?|ndjson|parquet)(\.gz)?$", re.IGNORECASE)
_ARTICLES_NAME = re.compile(r"(articles|items)(\b|_)", re.IGNORECASE)
# A page's keywords come with each view of it, and would be most of the memory that waiting messages take.
_shared = lru_cache(maxsize=10_000)(dict[str, float])


def read(
    paths: Sequence[Path],
    layout: Layout | None = None,
    on_bad_line: OnBadLine = refuse,
    on_progress: OnProgress = lambda _: None,
) -> Iterator[Message]:
    """Reads ORP logs, Globo's hourly files, or tables as `layout` describes."""
    layout, files = layout or Layout(), _files(paths)
    if is_orp(paths):
        if layout.articles or layout.columns:
            raise UserError("an ORP log has no columns, and its articles are its item updates")
        if layout.publisher != Layout().publisher:
            raise UserError("an ORP log names its own publishers: leave out --publisher")
        records = logs.read(files, on_bad_line, on_progress)
        return _in_time_order((each.message for each in records if each.message.publisher), on_bad_line)
    if hourly := globo.hourly_files(files):
        if layout.articles or layout.columns or layout.publisher != globo.PUBLISHER:
            return table_reader.read(hourly, layout, on_bad_line, on_progress)
        return globo.requests(globo.read(hourly), on_progress)
    # A folder may hold notes, and the articles beside the views.
    files = [file for file in files if file in paths or _TABLE_NAME.search(file.name)] or files
    articles = layout.articles or next((file for file in files if _ARTICLES_NAME.match(file.name)), None)
    if articles and (views := [file for file in files if not file.samefile(articles)]):
        files, layout = views, structs.replace(layout, articles=articles)
    return table_reader.read(files, layout, on_bad_line, on_progress)


def is_orp(paths: Sequence[Path]) -> bool:
    files = _files(paths)
    return not globo.hourly_files(files) and any(_ORP.search(first_bytes(file)) for file in files)


def timezone(paths: Sequence[Path], layout: Layout) -> str:
    """The publisher's, as far as the layout or the format tells."""
    return layout.timezone or (orp.ZONE.key if is_orp(paths) else "UTC")


def _files(paths: Sequence[Path]) -> list[Path]:
    files = files_in(paths)
    if not files:
        raise UserError(f"there are no files in {', '.join(map(str, paths))}")
    for file in files:
        if not file.is_file():
            raise UserError(f"{file} is a pipe or a device, which cannot be read twice: save it to a file")
    return files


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
