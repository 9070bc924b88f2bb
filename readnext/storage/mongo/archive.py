"""The record: every message and reply, in MongoDB."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from itertools import repeat

import msgspec
from pymongo import IndexModel, WriteConcern
from pymongo.errors import BulkWriteError

from readnext.durations import DAY, HOUR, MINUTE, NEVER, SECOND
from readnext.feed.messages import AnyMessage, Article, Login, PageMessage
from readnext.storage.connect import Document, Mongo
from readnext.storage.formats import refuse_newer
from readnext.storage.mongo.logins import Logins
from readnext.storage.redis import keys
from readnext.storage.redis.streams import (
    END,
    REPLY,
    UNREADABLE,
    Delivery,
    RawEntry,
    encode,
    position_at,
    time_at,
    with_source,
)

FORMAT = 1
DURABLE = WriteConcern("majority", j=True, wtimeout=10 * SECOND)
IMPORTED = {"$gte": "import:", "$lt": "import;"}
"""The ids of imported messages, in which the time follows in hexadecimal."""
_DUPLICATE_KEY = 11000
_MAX_BYTES = 15_000_000
_DELETE_BATCH = 5000
_ARTICLES = [("publisher", 1), ("is_article", 1), ("position", 1)]
_decode_message = msgspec.msgpack.Decoder(AnyMessage).decode


class Archive:
    def __init__(self, mongo: Mongo) -> None:
        self.messages = mongo.get_collection("messages", write_concern=DURABLE)
        """One document for each delivery, under the delivery's id. Grows until a retention is set."""
        self.unreadable = mongo.get_collection("unreadable", write_concern=DURABLE)
        """Stream entries that could not be decoded, set aside as they were."""
        self.logins = Logins(mongo.with_options(write_concern=DURABLE))

    def create_indexes(self) -> None:
        self.messages.create_indexes(
            [
                IndexModel("position"),
                IndexModel([("publisher", 1), ("position", 1)]),
                IndexModel(_ARTICLES, partialFilterExpression={"is_article": True}),
            ]
        )
        self.logins.create_indexes()

    def add(self, entries: Mapping[int, Sequence[RawEntry]]) -> dict[int, list[Delivery]]:
        """Both are by partition. Returns the readable ones once all are on disk. A repeat does nothing."""
        deliveries, documents = defaultdict(list), []
        for partition, own in entries.items():
            for entry in own:
                try:
                    documents.append(_document(partition, entry.position, delivery := entry.delivery()))
                    deliveries[partition].append(delivery)
                except (*UNREADABLE, OverflowError, OSError) as error:
                    aside = {"format": FORMAT, "position": entry.position, "error": f"{error!a:.500}"}
                    aside |= {"data": entry.data[:_MAX_BYTES], "stamp": entry.stamp}
                    self.unreadable.replace_one({"_id": f"{partition}:{entry.position}"}, aside, upsert=True)
        self._insert(documents)
        return deliveries

    def add_new(self, partition: int, positions: Sequence[int], deliveries: Sequence[Delivery]) -> None:
        """For deliveries that no stream has held. Returns once all are on disk. A repeat does nothing."""
        try:
            documents = list(map(_document, repeat(partition), positions, deliveries))
        except OverflowError:  # `add` sets aside the one that does not fit
            entries = [
                RawEntry(at, each.message.time, encode(each))
                for at, each in zip(positions, deliveries, strict=True)
            ]
            self.add({partition: entries})
        else:
            self._insert(documents)

    def _insert(self, documents: list[Document]) -> None:
        self.logins.add([document for document in documents if "anonymous" in document])
        try:
            if documents:
                self.messages.insert_many(documents, ordered=False)
        except BulkWriteError as error:
            if not are_duplicates(error):
                raise

    def deliveries(
        self,
        publisher: str | None = None,
        start: int | None = None,
        end: int | None = None,
        replies: bool | None = None,
    ) -> Iterator[Delivery]:
        """In order of arrival, narrowed by publisher, stamp, and whether they are replies."""
        query: Document = {"position": {"$gt": self.position_before(start)}}
        if publisher is not None:
            query["publisher"] = publisher
        if replies is not None:
            query["kind"] = REPLY if replies else {"$ne": REPLY}
        return (delivery for _, delivery in self.select(query, start, end))

    def select(
        self, query: Document, start: int | None, end: int | None, order: str = "position"
    ) -> Iterator[tuple[int, Delivery]]:
        """Those with a stamp in a span, each after its position."""
        stamps = {bound: time for bound, time in (("$gte", start), ("$lt", end)) if time is not None}
        with self.messages.find(query | ({"stamp": stamps} if stamps else {})).sort(order) as documents:
            for found in documents:
                message, body = _message(found), found.get("body", "")
                delivery = Delivery(found["_id"], _received(found), found["kind"], message, body)
                yield int(found["position"]), delivery

    def position_before(self, stamp: int | None, with_imports: bool = True) -> int:
        """A position before all messages stamped then or later, found without an index of stamps.

        No message arrives before its stamp, unless a clock is wrong, which the hour allows for.
        An import may be put at any earlier position, but its ids are in order of time.
        """
        if stamp is None or stamp <= HOUR:
            return -1
        position = position_at(min(stamp - HOUR, time_at(END)))
        if not with_imports:
            return position
        later = {"$match": {"_id": IMPORTED | {"$gte": f"import:{min(stamp, 16**11 - 1):011x}"}}}
        first = self.messages.aggregate([later, {"$group": {"_id": None, "at": {"$min": "$position"}}}])
        return min([position, *(int(found["at"]) - 1 for found in first)])

    def between(
        self, publisher: str, after: int, until: int | None, only_articles: bool = False
    ) -> Iterator[tuple[int, AnyMessage]]:
        """A publisher's messages and replies with their positions, for a worker that is behind the stream."""
        return (each[1:] for each in self.identified_between(publisher, after, until, only_articles))

    def identified_between(
        self, publisher: str, after: int, until: int | None, only_articles: bool = False
    ) -> Iterator[tuple[str, int, AnyMessage]]:
        """The same, each after its delivery's id."""
        query: Document = {"publisher": publisher, "position": {"$gt": after}}
        if until is not None:
            query["position"]["$lte"] = until
        if only_articles:
            query["is_article"] = True
        fields = ["position", "kind", "message", "format"]
        with self.messages.find(query, fields, batch_size=5000).sort("position") as documents:
            for found in documents:
                yield found["_id"], int(found["position"]), with_source(_message(found), found["kind"])

    def imported(self, publisher: str) -> Iterator[AnyMessage]:
        """In order of time, with which their ids begin."""
        query = {"_id": IMPORTED, "publisher": publisher}
        with self.messages.find(query, ["message", "format"], batch_size=5000, hint="_id_") as documents:
            for found in documents.sort("_id"):
                yield with_source(_message(found), "import")

    def with_text(self, update: Article, ids: Collection[str]) -> Article | None:
        """An update as it came, under one of these ids. The catalogue's records leave its text out."""
        received = update.received or update.time
        span = {"$gte": position_at(received - MINUTE), "$lt": position_at(received + DAY)}
        query = {"publisher": update.publisher, "is_article": True, "position": span, "stamp": update.time}
        with self.messages.find(query, ["message", "format"], hint=_ARTICLES) as documents:
            found = (each for each in map(_message, documents) if isinstance(each, Article))
            return next((each for each in found if each.id in ids and each.title == update.title), None)

    def last_update(self, publisher: str) -> int:
        """The position of the newest article update, or 0 if that did not pass through the stream."""
        query = {"publisher": publisher, "is_article": True}
        found = self.messages.find_one(query, ["position", "kind"], sort=[("position", -1)], hint=_ARTICLES)
        return int(found["position"]) if found and found["kind"] != "import" else 0

    def position_before_last(self, publisher: str, count: int, above: int = 0) -> int:
        """The position after which the publisher has this many documents; 0 if none is above that one."""
        return self._newest_position({"publisher": publisher, "position": {"$gt": above}}, skip=count)

    def last_position(self, partition: int, above: int) -> int:
        """The partition's, or 0 if it has none above that one."""
        query: Document = {"position": {"$gt": above}}
        if not self.messages.find_one(query, ["position"]):
            return 0
        own = [id for id in self.messages.distinct("publisher") if keys.partition_of(id) == partition]
        return self._newest_position(query | {"publisher": {"$in": own}})

    def last_received(self, publisher: str) -> int:
        """0 if the archive has nothing of the publisher's."""
        found = self.messages.find_one({"publisher": publisher}, ["received"], sort=[("position", -1)])
        return _received(found) if found else 0

    def before(self, publishers: list[str], position: int, count: int) -> list[tuple[int, int, AnyMessage]]:
        """These publishers' messages, newest first, each after its position and time of receipt."""
        query = {"publisher": {"$in": publishers}, "position": {"$lt": position}}
        documents = self.messages.find(query, ["position", "received", "message", "format"], limit=count)
        return [(int(d["position"]), _received(d), _message(d)) for d in documents.sort("position", -1)]

    def expire(self, after: int, until: int, before: int) -> int:
        """Deletes all but articles from before a time, in the first batch between two positions.

        Returns the batch's end.
        """
        span: Document = {"$gt": after, "$lte": until}
        last = self.messages.find_one(
            {"position": span}, ["position"], sort=[("position", 1)], skip=_DELETE_BATCH
        )
        end = int(last["position"]) if last else until
        self.messages.delete_many(
            {"position": span | {"$lte": end}, "is_article": {"$ne": True}} | _older(before)
        )
        self.logins.expire({"position": {"$lte": end}} | _older(before))
        self.unreadable.delete_many({"position": {"$lte": min(end, position_at(before))}})
        return end

    def expire_articles(self, until: int, before: int) -> None:
        query = {"is_article": True, "position": {"$lte": until}} | _older(before)
        self.messages.delete_many(query, hint=_ARTICLES)

    def of_readers(self, readers: list[str], publisher: str | None) -> dict[str, list[str]]:
        """The ids of their messages and replies, by publisher. It reads the publisher's whole archive."""
        query: Document = {"reader": {"$in": readers}} | ({"publisher": publisher} if publisher else {})
        found = defaultdict(list)
        for document in self.messages.find(query, ["publisher"]):
            found[document["publisher"]].append(document["_id"])
        return found

    def erase(self, ids: list[str]) -> None:
        for start in range(0, len(ids), _DELETE_BATCH):
            self.messages.delete_many({"_id": {"$in": ids[start : start + _DELETE_BATCH]}})

    def _newest_position(self, query: Document, skip: int = 0) -> int:
        found = self.messages.find_one(query, {"position": 1, "_id": 0}, sort=[("position", -1)], skip=skip)
        return int(found["position"]) if found else 0


def are_duplicates(error: BulkWriteError) -> bool:
    """Whether all that failed was that some ids were taken."""
    codes = {failure["code"] for failure in error.details["writeErrors"]}
    return codes == {_DUPLICATE_KEY} and not error.details["writeConcernErrors"]


def _document(partition: int, position: int, delivery: Delivery) -> Document:
    message = delivery.message
    if abs(message.time) > NEVER or len(packed := encode(message)) + 4 * len(delivery.body) > _MAX_BYTES:
        raise OverflowError("its stamp or its size is more than MongoDB takes")
    document = {
        "_id": delivery.id,
        "format": FORMAT,
        "partition": partition,
        "position": position,
        "stamp": message.time,
        "received": _date(delivery.received),
        "kind": delivery.kind,
        "publisher": message.publisher,
        "message": packed,
    }
    if delivery.body:  # as text: valid JSON can be invalid BSON
        document["body"] = delivery.body
    if isinstance(message, PageMessage):
        document["reader"] = message.reader
        if isinstance(message, Login) and message.merges:
            document["anonymous"] = message.anonymous
    elif isinstance(message, Article):
        document["is_article"] = True
    return document


@lru_cache(maxsize=1)  # a whole import has one time of receipt
def _date(time: int) -> datetime:
    return datetime.fromtimestamp(time / SECOND, UTC)


def _older(time: int) -> Document:
    """An import is as old as its position, and what followed a jump of the clock is older than that."""
    received = datetime.fromtimestamp(max(time, 0) / SECOND, UTC)
    return {"$or": [{"position": {"$lte": position_at(time)}}, {"received": {"$lt": received}}]}


def _received(document: Document) -> int:
    received: datetime = document["received"]
    return round(received.timestamp() * SECOND)


def _message(document: Document) -> AnyMessage:
    refuse_newer("an archived message", document["format"], FORMAT)
    message: AnyMessage = _decode_message(document["message"])
    return message
