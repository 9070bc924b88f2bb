"""Writes the archive as a folder of flat tables, part by part. Another run adds only what is new."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import msgspec
import polars as pl
from filelock import FileLock, Timeout
from msgspec import Struct

from readnext.analytics.reports.tables import escape_cell
from readnext.errors import UserError
from readnext.feed import flat_tables
from readnext.feed.flat_tables import STATE_FILE, TABLES, Row
from readnext.process import log, sync_to_disk
from readnext.storage.formats import refuse_newer
from readnext.storage.mongo.bookmarks import Bookmark
from readnext.storage.mongo.import_versions import ImportVersion
from readnext.storage.redis import keys
from readnext.storage.redis.streams import Delivery, position_at, with_source
from readnext.storage.redis.streams.end_offsets import end_offsets
from readnext.storage.stores import Stores
from readnext.workers.jobs.archiver import Archiver

FORMAT = 1
PART_ROWS = 500_000
"""Well within what a spreadsheet opens."""

_PART_BYTES = 64 * 2**20
_CHUNK_ROWS = 2000


class Selection(Struct, frozen=True):
    format: str
    """parquet, csv or jsonl."""
    publisher: str | None = None
    start: int | None = None
    end: int | None = None


class _State(Struct):
    selection: Selection
    version: int = FORMAT
    parts: int = 0
    messages: int = 0
    bookmarks: dict[str, Bookmark] = {}


def export(stores: Stores, folder: Path, selection: Selection) -> Counter[str]:
    """Returns how many rows it added to each table."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(folder / ".lock", timeout=0):
            return _Exporter(folder, _load(folder, selection)).run(stores)
    except Timeout:
        raise UserError(f"another export is writing to {folder}") from None


def _load(folder: Path, selection: Selection) -> _State:
    if not (file := folder / STATE_FILE).exists():
        if any(folder.glob("[!.]*")):
            raise UserError(f"{folder} holds other files: give an empty folder, or that of an earlier export")
        return _State(selection)
    try:
        state = msgspec.json.decode(file.read_bytes(), type=_State)
    except msgspec.DecodeError as error:
        raise UserError(f"{file} is damaged ({error}): export to a new folder") from None
    refuse_newer("the export", state.version, FORMAT)
    if state.selection != selection:
        raise UserError(
            f"{folder} was begun with another --format, --publisher, --from or --until: "
            "give the same again, or a new folder"
        )
    return state


class _Exporter:
    def __init__(self, folder: Path, state: _State) -> None:
        self._folder, self._state = folder, state
        self._rows = defaultdict[str, list[Row]](list)
        self._frames = defaultdict[str, list[pl.DataFrame]](list)
        self._added = Counter(dict.fromkeys(TABLES, 0))

    def run(self, stores: Stores) -> Counter[str]:
        state, chosen = self._state, self._state.selection
        self._save_state()
        for table in TABLES:
            (self._folder / table).mkdir(exist_ok=True)
            # Of a run that stopped before it saved its state, or else just after.
            _draft(self._part(table, state.parts + 1)).unlink(missing_ok=True)
        self._release_part()
        ends = end_offsets(stores.redis, keys.partitions_of(chosen.publisher))
        Archiver(stores, ends.keys).drain()
        named = [] if chosen.publisher is None else [chosen.publisher]
        for publisher in named or stores.archive.messages.distinct("publisher"):
            end = ends[keys.partition_of(publisher)]
            until = max(end.position, position_at(end.time) - 1)
            bookmark = state.bookmarks.setdefault(publisher, Bookmark())
            for delivery in bookmark.advance(stores, publisher, until, chosen.start, chosen.end):
                self._add(delivery)
            if ImportVersion(stores, publisher).is_open():
                log.warning(
                    "publisher %s has an unfinished import, which waits for a later export", publisher
                )
        self._write_part()
        return self._added

    def _add(self, delivery: Delivery) -> None:
        self._state.messages += 1
        table, rows = flat_tables.rows_of(with_source(delivery.message, delivery.kind), self._state.messages)
        self._rows[table] += rows
        if len(self._rows[table]) >= min(_CHUNK_ROWS, PART_ROWS):
            self._pack(table)
            frames = [frame for own in self._frames.values() for frame in own]
            size = sum(frame.estimated_size() for frame in frames)
            if size >= _PART_BYTES or sum(map(len, frames)) >= PART_ROWS:
                self._write_part()

    def _pack(self, table: str) -> None:
        frame, format = flat_tables.to_frame(table, self._rows.pop(table, [])), self._state.selection.format
        frame = frame if format == "parquet" else flat_tables.as_text(frame, format)
        self._frames[table].append(_for_spreadsheets(frame) if format == "csv" else frame)

    def _write_part(self) -> None:
        """The first part has a file for every table, so that even an empty one can be queried."""
        state = self._state
        if self._rows or self._frames or not state.parts:
            for table in TABLES:
                self._pack(table)
                frame = pl.concat(self._frames.pop(table))
                if len(frame) or not state.parts:
                    with _synced(_draft(self._part(table, state.parts + 1))) as file:
                        _write(frame, file, state.selection.format)
                    self._added[table] += len(frame)
            state.parts += 1
        self._save_state()
        self._release_part()

    def _release_part(self) -> None:
        """Files get their names only once the state counts them, since a user may at once move them away."""
        for path in (self._part(table, self._state.parts) for table in TABLES):
            if _draft(path).exists():
                _release(path)

    def _part(self, table: str, number: int) -> Path:
        return self._folder / table / f"{number:06}.{self._state.selection.format}"

    def _save_state(self) -> None:
        with _synced(_draft(path := self._folder / STATE_FILE)) as file:
            file.write(msgspec.json.encode(self._state))
        _release(path)


def _write(frame: pl.DataFrame, file: IO[bytes], format: str) -> None:
    if format == "parquet":
        frame.write_parquet(file)
    elif format == "jsonl":
        frame.write_ndjson(file)
    else:
        frame.write_csv(file, include_bom=True)  # or Excel guesses the encoding


def _for_spreadsheets(frame: pl.DataFrame) -> pl.DataFrame:
    def escaped(column: pl.Series) -> pl.Series:
        cells = column.drop_nulls().unique().to_list()
        changes = {cell: safe for cell in cells if (safe := escape_cell(cell)) != cell}
        return column.replace(changes) if changes else column

    return frame.with_columns(map(escaped, frame.select(pl.col(pl.String)).get_columns()))


def _draft(path: Path) -> Path:
    return path.with_name(f".{path.name}.part")


def _release(path: Path) -> None:
    _draft(path).replace(path)
    sync_to_disk(path.parent)


@contextmanager
def _synced(path: Path) -> Iterator[IO[bytes]]:
    """The file is on disk before anything that is written after it."""
    with path.open("wb") as file:
        yield file
    sync_to_disk(path)
    sync_to_disk(path.parent)
