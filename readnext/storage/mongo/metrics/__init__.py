"""The rollups in MongoDB. The archive can rebuild them all.

They change exactly once without transactions. A batch of changes first goes into its publisher's journal
entry, which only the holder of the last position can replace. It is then applied to each document that
does not yet bear the batch's position, by its writer or, after a crash, by the next.
"""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

import msgspec
from msgspec import Struct
from pymongo import IndexModel, InsertOne, ReplaceOne
from pymongo.collection import Collection
from pymongo.errors import BulkWriteError, DuplicateKeyError

from readnext.analytics.columnar import ColumnarRollup
from readnext.analytics.outcomes import readers_of
from readnext.analytics.rollups import COLUMNS, SPAN_OF_GRAIN, TICK, Rollup, RollupChanges
from readnext.catalogue.cards import Card
from readnext.durations import DAY, NEVER, SECOND
from readnext.storage.cluster import FAILURES
from readnext.storage.connect import Document, Mongo, Redis
from readnext.storage.formats import refuse_newer
from readnext.storage.mongo.archive import are_duplicates
from readnext.storage.mongo.experiments import ExperimentStore
from readnext.storage.mongo.metrics.journal import (
    JournalEntry,
    id_of,
    prepare_entry,
    sender_id,
    time_in_phase,
)
from readnext.storage.redis import keys, shards
from readnext.storage.redis.state_parts import CARDS
from readnext.storage.redis.streams import encode, time_at

RECOUNT = "recount_"
"""How the names of a recount's collections begin."""
FORMAT = 2
"""Format 1 lacks what is set aside, and is read as having none."""
_READERS_KEPT = 90 * DAY


class StaleWriter(Exception):
    """Another writer has advanced the journal in the meantime."""


class Progress(Struct):
    position: int = 0
    first: int | None = None
    last: int | None = None
    """The times of the earliest and latest traffic."""
    updated: datetime | None = None


def with_recounts(mongo: Mongo) -> list["MetricsStore"]:
    """All that hold readers' totals. A recount that was killed leaves its collections behind."""
    names = {
        "_".join(name.split("_")[:2]) for name in mongo.list_collection_names() if name.startswith(RECOUNT)
    }
    return [MetricsStore(mongo), *(MetricsStore(mongo, name) for name in names)]


class MetricsStore:
    def __init__(self, mongo: Mongo, name: str = "figures", redis: Redis | None = None) -> None:
        """With `redis`, the headlines of imported articles are found too: no job has seen those arrive."""
        self._redis, self._experiments = redis, ExperimentStore(mongo)
        self._rollups = mongo[name]
        """A few dozen bounded documents for each publisher and hour, kept for good."""
        self._journal = mongo[f"{name}_journal"]
        """One document for each publisher."""
        self._readers = mongo[f"{name}_readers"]
        """One document for each phase and reader, and each phase and sender. Expires after 90 idle days."""
        self._headlines = mongo[f"{name}_headlines"]
        """One document for each article."""

    def create_indexes(self) -> None:
        self._rollups.create_index([("table", 1), ("span", 1), ("publisher", 1), ("start", 1)])
        self._readers.create_indexes(
            [IndexModel("reader"), IndexModel("seen", expireAfterSeconds=_READERS_KEPT // SECOND)]
        )

    def recover(self, publisher: str) -> int:
        """Finishes any batch that was cut short. Returns the position up to which all is counted."""
        found = self._journal.find_one({"_id": publisher})
        if found is None:
            return 0
        if "entry" in _checked(found):
            self._apply(publisher, found["begun"], msgspec.msgpack.decode(found["entry"], type=JournalEntry))
        return int(found["begun"])

    def add(self, publisher: str, after: int, position: int, changes: RollupChanges) -> None:
        """Adds the changes made by the messages between two positions. After a failure, `recover`."""
        since = min((activity.arrived for activity in changes.activities), default=None)
        phases = [] if since is None else self._experiments.with_goals(publisher, since)
        active = {(phase.number, reader) for phase in phases for reader in readers_of(changes.activities)}
        ids = {id_of(publisher, *key[:2]) for key in (*changes.readers, *changes.senders, *active)}
        ids |= {sender_id(publisher, phase, who) for (phase, _), who in changes.senders.items() if who}
        stored = _find(self._readers, ids)
        entry = prepare_entry(publisher, changes, stored, phases)
        for rollup, rows in entry.rollups.items():
            if rollup.table == "phase":
                time = time_in_phase(self.of_phase(publisher, rollup.start), time_at(position))
                entry.rollups[rollup] = {(variant, str(time)): row for (variant, _), row in rows.items()}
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
        """The rollups that start in a range, each with its publisher."""
        where = {"table": table, "span": span, "start": {"$gte": start, "$lt": end}}
        for found in self._rollups.find(where | {"publisher": {"$in": list(publishers)}}):
            yield found["publisher"], _unpack(found)

    def of_phase(self, publisher: str, number: int) -> ColumnarRollup:
        found = self._rollups.find_one({"_id": id_of(publisher, *Rollup("phase", 0, number))})
        return _unpack(found) if found else ColumnarRollup()

    def error_counts(self) -> dict[str, int]:
        """All the platform's error notifications by code, the commonest first."""
        counts: Counter[str] = Counter()
        for _, rollup in self.read("error", [""], DAY, 0, NEVER):
            counts.update(dict(zip(rollup.values, map(int, rollup.counts[:, 0]), strict=True)))
        return dict(counts.most_common())

    def headlines(self, articles: Sequence[tuple[str, str]]) -> list[str]:
        """For pairs of publisher and article."""
        ids = [id_of(*pair) for pair in articles]
        found = _find(self._headlines, ids)
        titles = {pair: found[id]["title"] for pair, id in zip(articles, ids, strict=True) if id in found}
        missing = [pair for pair in articles if pair not in titles]
        if redis := self._redis:
            with suppress(*FAILURES):
                partitions = {keys.partition_of(publisher) for publisher, _ in missing}
                titles |= shards.gather(redis, partial(_titles_on_cards, redis, missing), partitions)
        return [titles.get(pair, "") for pair in articles]

    def forget(self, readers: list[str], publisher: str | None = None) -> None:
        """Deletes readers' totals. The sums that they went into stay."""
        for unfinished in self._journal.distinct("_id", {"entry": {"$exists": True}}):
            self.recover(unfinished)
        whose = {} if publisher is None else {"publisher": publisher}
        self._readers.delete_many({"reader": {"$in": readers}} | whose)

    def expire(self, before: int) -> None:
        """Deletes the totals of readers not seen since a time."""
        self._readers.delete_many({"seen": {"$lt": datetime.fromtimestamp(before / SECOND, UTC)}})

    def drop(self) -> None:
        for collection in (self._journal, self._rollups, self._readers, self._headlines):
            collection.drop()

    def _apply(self, publisher: str, position: int, entry: JournalEntry, new: Container[str] = ()) -> None:
        now = datetime.now(UTC)
        about = {"format": FORMAT, "publisher": publisher, "position": position}
        stored = _find(self._rollups, [id_of(publisher, *rollup) for rollup in entry.rollups])
        rollups = {}
        for rollup, rows in entry.rollups.items():
            old = stored.get(id := id_of(publisher, *rollup))
            counts = ColumnarRollup.unpack(old["grid"]) if old else ColumnarRollup()
            rollups[id] = about | rollup._asdict() | {"grid": counts.plus(rows).pack()}
        _write_once(self._rollups, position, rollups)
        readers = {
            id_of(publisher, phase, reader): about
            | {"reader": reader, "seen": now, "totals": [*totals.items()]}
            | {"is_admitted": entry.admitted.get((phase, reader))}
            | {"has_request": (phase, reader) not in entry.without_request}
            | {"outcome": msgspec.to_builtins(entry.outcomes.get((phase, reader)))}
            for (phase, reader), totals in entry.readers.items()
        }
        for (phase, sender), count in entry.senders.items():
            readers[sender_id(publisher, phase, sender)] = about | {"seen": now, "readers": count}
        _write_once(self._readers, position, readers, new)
        headlines = {id_of(publisher, id): about | {"title": title} for id, title in entry.headlines.items()}
        _write_once(self._headlines, position, headlines)
        done: Document = {"$set": {"position": position, "updated": now}, "$unset": {"entry": ""}}
        finest = (rows for rollup, rows in entry.rollups.items() if rollup.span == SPAN_OF_GRAIN[TICK])
        if times := [int(time) for rows in finest for _, time in rows]:
            done |= {"$min": {"first": min(times)}, "$max": {"last": max(times)}}
        self._journal.update_one({"_id": publisher, "begun": position}, done)


def _write_once(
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
        if not are_duplicates(error):
            raise


def _unpack(document: Document) -> ColumnarRollup:
    return ColumnarRollup.unpack(_checked(document)["grid"]).widened(len(COLUMNS[document["table"]]))


def _find(collection: Collection[Document], ids: Iterable[str]) -> dict[str, Document]:
    wanted = list(ids)
    found = collection.find({"_id": {"$in": wanted}}) if wanted else ()
    return {each["_id"]: _checked(each) for each in found}


def _checked(document: Document) -> Document:
    refuse_newer("a document of the figures", document["format"], FORMAT)
    return document


def _titles_on_cards(
    redis: Redis, articles: list[tuple[str, str]], partitions: list[int]
) -> dict[tuple[str, str], str]:
    articles = [pair for pair in articles if keys.partition_of(pair[0]) in partitions]
    with redis.pipeline(transaction=False) as pipeline:
        for publisher, article in articles:
            pipeline.hget(keys.of_publisher(publisher).lists(publisher, CARDS), article)
        cards = zip(articles, pipeline.execute(), strict=True)
    return {pair: msgspec.msgpack.decode(card, type=Card).title for pair, card in cards if card}
