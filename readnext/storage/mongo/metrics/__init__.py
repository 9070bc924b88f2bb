"""The figures in MongoDB. The archive can rebuild them all.

They change exactly once without transactions. A batch of changes first goes into its publisher's journal
entry, which only the holder of the last position can replace. It is then applied to each document that
does not yet bear the batch's position, by its writer or, after a crash, by the next.
"""

import math
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec import Struct
from pymongo import IndexModel, InsertOne, ReplaceOne
from pymongo.collection import Collection
from pymongo.errors import BulkWriteError, DuplicateKeyError
from redis import RedisError

from readnext.analytics.address_quota import MAX_READER_CLICKS, MAX_READERS
from readnext.analytics.columnar import OTHERS, ColumnarRollup
from readnext.analytics.rollups import (
    COLUMNS,
    SPAN_OF_GRAIN,
    SURPLUS,
    TICK,
    Rollup,
    RollupChanges,
    Rows,
    add_row,
    phase_row,
)
from readnext.catalogue.cards import Card
from readnext.durations import DAY, HOUR, NEVER, SECOND
from readnext.experiments.verdict import Moments
from readnext.storage.connect import Mongo, Redis
from readnext.storage.formats import refuse_newer
from readnext.storage.redis import keys
from readnext.storage.redis.state_parts import CARDS
from readnext.storage.redis.streams import encode, time_at

FORMAT = 2
"""Format 1 lacks what is set aside, and is read as having none."""
_READERS_KEPT = 90 * DAY
_DUPLICATE_KEY = 11000

Document = dict[str, Any]
_Totals = dict[str, list[int]]
"""One reader's requests and clicks in each variant. There should be only one."""


class StaleWriter(Exception):
    """Someone else has counted in the meantime."""


class Progress(Struct):
    position: int = 0
    first: int | None = None
    last: int | None = None
    """The times of the earliest and latest traffic."""
    updated: datetime | None = None


class _Entry(Struct):
    sheets: dict[Rollup, Rows]
    readers: dict[tuple[int, str], _Totals]
    headlines: dict[str, str]
    admitted: dict[tuple[int, str], bool] = {}
    """For those of `readers` who came with a public key: whether they have a part in the verdict."""
    senders: dict[tuple[int, str], int] = {}
    """How many readers each has in a phase's verdict."""


class MetricsStore:
    def __init__(self, mongo: Mongo, name: str = "figures", redis: Redis | None = None) -> None:
        """With `redis`, the headlines of imported articles are found too: no job has seen those arrive."""
        self._redis = redis
        self._sheets = mongo[name]
        """A few dozen bounded documents for each publisher and hour, kept for good."""
        self._journal = mongo[f"{name}_journal"]
        """One document for each publisher."""
        self._readers = mongo[f"{name}_readers"]
        """One document for each phase and reader, and each phase and sender. Expires after 90 idle days."""
        self._headlines = mongo[f"{name}_headlines"]
        """One document for each article."""

    def create_indexes(self) -> None:
        self._sheets.create_index([("table", 1), ("span", 1), ("publisher", 1), ("start", 1)])
        self._readers.create_indexes(
            [IndexModel("reader"), IndexModel("seen", expireAfterSeconds=_READERS_KEPT // SECOND)]
        )

    def recover(self, publisher: str) -> int:
        """Finishes any batch that was cut short. Returns the position up to which all is counted."""
        found = self._journal.find_one({"_id": publisher})
        if found is None:
            return 0
        if "entry" in _checked(found):
            self._apply(publisher, found["begun"], msgspec.msgpack.decode(found["entry"], type=_Entry))
        return int(found["begun"])

    def add(self, publisher: str, after: int, position: int, changes: RollupChanges) -> None:
        """Adds the changes made by the messages between two positions. After a failure, `recover`."""
        ids = {_id(publisher, phase, reader) for phase, reader, _ in changes.readers}
        ids |= {
            _sender_id(publisher, phase, sender) for (phase, _), sender in changes.senders.items() if sender
        }
        stored = _find(self._readers, ids)
        entry = self._prepare(publisher, time_at(position), changes, stored)
        begun = {"$set": {"format": FORMAT, "begun": position, "entry": encode(entry)}}
        try:
            self._journal.update_one({"_id": publisher, "begun": after}, begun, upsert=True)
        except DuplicateKeyError:
            raise StaleWriter(f"another worker has counted for publisher {publisher!r}") from None
        self._apply(publisher, position, entry, ids - stored.keys())

    def progress(self) -> dict[str, Progress]:
        found = self._journal.find({}, {"entry": 0})
        return {each["_id"]: msgspec.convert(_checked(each), Progress) for each in found}

    def read(
        self, table: str, publishers: Sequence[str], span: int, start: int, end: int
    ) -> Iterator[tuple[str, ColumnarRollup]]:
        """The sheets that start in a range, each with its publisher."""
        where = {"table": table, "span": span, "start": {"$gte": start, "$lt": end}}
        for found in self._sheets.find(where | {"publisher": {"$in": list(publishers)}}):
            yield found["publisher"], _grid(found)

    def of_phase(self, publisher: str, number: int) -> ColumnarRollup:
        found = self._sheets.find_one({"_id": _id(publisher, *Rollup("phase", 0, number))})
        return _grid(found) if found else ColumnarRollup()

    def error_counts(self) -> dict[str, int]:
        """All the platform's error notifications by code, the commonest first."""
        counts: Counter[str] = Counter()
        for _, grid in self.read("error", [""], DAY, 0, NEVER):
            counts.update(dict(zip(grid.values, map(int, grid.counts[:, 0]), strict=True)))
        return dict(counts.most_common())

    def headlines(self, articles: Sequence[tuple[str, str]]) -> list[str]:
        """For pairs of publisher and article."""
        ids = [_id(*pair) for pair in articles]
        found = _find(self._headlines, ids)
        titles = {pair: found[id]["title"] for pair, id in zip(articles, ids, strict=True) if id in found}
        if self._redis and (missing := [pair for pair in articles if pair not in titles]):
            with suppress(RedisError), self._redis.pipeline(transaction=False) as pipeline:
                for publisher, article in missing:
                    pipeline.hget(keys.of_publisher(publisher).lists(publisher, CARDS), article)
                for pair, card in zip(missing, pipeline.execute(), strict=True):
                    titles[pair] = msgspec.msgpack.decode(card, type=Card).title if card else ""
        return [titles.get(pair, "") for pair in articles]

    def forget(self, reader: str, publisher: str | None = None) -> None:
        """Deletes a reader's totals. The sums that they went into stay."""
        for unfinished in self._journal.distinct("_id", {"entry": {"$exists": True}}):
            self.recover(unfinished)
        self._readers.delete_many(
            {"reader": reader} | ({} if publisher is None else {"publisher": publisher})
        )

    def expire(self, before: int) -> None:
        """Deletes the totals of readers not seen since a time."""
        self._readers.delete_many({"seen": {"$lt": datetime.fromtimestamp(before / SECOND, UTC)}})

    def drop(self) -> None:
        for collection in (self._journal, self._sheets, self._readers, self._headlines):
            collection.drop()

    def _prepare(
        self, publisher: str, now: int, changes: RollupChanges, stored: dict[str, Document]
    ) -> _Entry:
        """Works out each reader's new totals, and what they change in their phase's sums of squares."""
        entry = _Entry(changes.sheets, {}, changes.headlines)
        _admit(publisher, changes, stored, entry)
        for (phase, reader, variant), (requests, slots, clicks) in changes.readers.items():
            known = stored.get(_id(publisher, phase, reader), {}).get("totals", ())
            totals = entry.readers.setdefault((phase, reader), dict(known))
            is_admitted = entry.admitted.get((phase, reader))
            if is_admitted is False:
                row = phase_row(SURPLUS[0], (requests, slots, clicks))
            else:
                old, was_mixed = totals.get(variant, [0, 0]), _is_mixed(totals)
                totals[variant] = new = [old[0] + requests, old[1] + clicks]
                most = MAX_READER_CLICKS if is_admitted else math.inf
                after, before = (Moments.of_reader(each[0], each[1], most) for each in (new, old))
                moves = [a - b for a, b in zip(after, before, strict=True)]
                row = phase_row(Moments._fields[0], [*moves, _is_mixed(totals) - was_mixed])
            add_row(entry.sheets[Rollup("phase", 0, phase)], (variant, ""), row)
        for sheet, rows in entry.sheets.items():
            if sheet.table == "phase":
                time = _time_in_phase(self.of_phase(publisher, sheet.start), now)
                entry.sheets[sheet] = {(variant, str(time)): row for (variant, _), row in rows.items()}
        return entry

    def _apply(self, publisher: str, position: int, entry: _Entry, new_readers: Container[str] = ()) -> None:
        now = datetime.now(UTC)
        about = {"format": FORMAT, "publisher": publisher, "position": position}
        stored = _find(self._sheets, [_id(publisher, *sheet) for sheet in entry.sheets])
        sheets = {}
        for sheet, rows in entry.sheets.items():
            old = stored.get(id := _id(publisher, *sheet))
            grid = ColumnarRollup.unpack(old["grid"]) if old else ColumnarRollup()
            sheets[id] = about | sheet._asdict() | {"grid": grid.plus(rows).pack()}
        _advance(self._sheets, position, sheets)
        readers = {
            _id(publisher, phase, reader): about
            | {"reader": reader, "seen": now, "totals": [*totals.items()]}
            | {"is_admitted": entry.admitted.get((phase, reader))}
            for (phase, reader), totals in entry.readers.items()
        }
        for (phase, sender), count in entry.senders.items():
            readers[_sender_id(publisher, phase, sender)] = about | {"seen": now, "readers": count}
        _advance(self._readers, position, readers, new_readers)
        headlines = {_id(publisher, id): about | {"title": title} for id, title in entry.headlines.items()}
        _advance(self._headlines, position, headlines)
        done: Document = {"$set": {"position": position, "updated": now}, "$unset": {"entry": ""}}
        finest = (rows for sheet, rows in entry.sheets.items() if sheet.span == SPAN_OF_GRAIN[TICK])
        if times := [int(time) for rows in finest for _, time in rows]:
            done |= {"$min": {"first": min(times)}, "$max": {"last": max(times)}}
        self._journal.update_one({"_id": publisher, "begun": position}, done)


def erase(mongo: Mongo, publisher: str | None, reader: str) -> None:
    MetricsStore(mongo).forget(reader, publisher)


def expire(mongo: Mongo, before: int) -> None:
    MetricsStore(mongo).expire(before)


def _admit(publisher: str, changes: RollupChanges, stored: dict[str, Document], entry: _Entry) -> None:
    """A verdict takes each sender's first readers, whichever variants they are in, for the whole phase."""
    for (phase, reader), sender in changes.senders.items():
        if known := stored.get(_id(publisher, phase, reader)):
            if known.get("is_admitted") is not None:
                entry.admitted[phase, reader] = known["is_admitted"]
        elif sender:
            before = stored.get(_sender_id(publisher, phase, sender), {}).get("readers", 0)
            entry.admitted[phase, reader] = entry.senders.setdefault((phase, sender), before) < MAX_READERS
            entry.senders[phase, sender] += entry.admitted[phase, reader]


def _advance(
    collection: Collection[Document], position: int, documents: dict[str, Document], new: Container[str] = ()
) -> None:
    """Writes each document, unless the one stored has come this far already.

    `new` are ids that no earlier batch has written. MongoDB inserts many at once, but upserts one by one.
    """
    writes: list[InsertOne[Document] | ReplaceOne[Document]] = [
        InsertOne(document | {"_id": id})
        if id in new
        else ReplaceOne({"_id": id, "position": {"$lt": position}}, document, upsert=True)
        for id, document in documents.items()
    ]
    try:
        if writes:
            collection.bulk_write(writes, ordered=False)
    except BulkWriteError as error:
        codes = {failure["code"] for failure in error.details["writeErrors"]}
        if codes != {_DUPLICATE_KEY} or error.details["writeConcernErrors"]:
            raise


def _time_in_phase(grid: ColumnarRollup, now: int) -> int:
    """Steps grow with a phase's age, so that its history is fine at first and small in the end."""
    times = [int(value) for value in grid.all_values if value != OTHERS]
    if times and now < max(times) + min(max(2 * SECOND, (now - min(times)) // 30), 6 * HOUR):
        return max(times)
    return now


def _is_mixed(totals: _Totals) -> bool:
    return sum(requests > 0 for requests, _ in totals.values()) > 1


def _id(publisher: str, *parts: object) -> str:
    return ":".join(map(str, (len(publisher), publisher, *parts)))


def _sender_id(publisher: str, phase: int, sender: str) -> str:
    return _id(publisher, "sender", phase, sender)


def _grid(document: Document) -> ColumnarRollup:
    return ColumnarRollup.unpack(_checked(document)["grid"]).widened(len(COLUMNS[document["table"]]))


def _find(collection: Collection[Document], ids: Iterable[str]) -> dict[str, Document]:
    wanted = list(ids)
    return (
        {each["_id"]: _checked(each) for each in collection.find({"_id": {"$in": wanted}})} if wanted else {}
    )


def _checked(document: Document) -> Document:
    refuse_newer("a document of the figures", document["format"], FORMAT)
    return document
