"""Small tables whose record is in MongoDB and whose copy is in every gateway: keys, rules and placements."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, ClassVar, Generic, TypeVar

from readnext import packing
from readnext.durations import DAY
from readnext.storage.formats import refuse_newer
from readnext.storage.redis import keys, shards
from readnext.storage.redis.lists import TableWriter
from readnext.storage.redis.state_parts import TablePart
from readnext.storage.stores import Stores

T = TypeVar("T")

FORMAT = 1
ENDED_KEPT = 30 * DAY  # longer than Redis keeps a copy, so that `restore` always learns of a removal
_LOCK_SECONDS = 10

Row = dict[str, Any]


class ReplicatedTable(Generic[T]):
    collection: ClassVar[str]
    table: TablePart[T]

    def __init__(self, stores: Stores) -> None:
        self._redis = stores.redis
        self._documents = stores.mongo[self.collection]

    def to_table(self, documents: Iterable[Row]) -> T:
        """What gateways need of one publisher's documents."""
        raise NotImplementedError

    def restore(self) -> None:
        """Publishes again whatever Redis has lost, has out of date, or would soon let expire."""
        by_publisher = defaultdict(list)
        for document in self._find({}):
            by_publisher[document["publisher"]].append(document)

        def restore_one(publisher: str) -> None:
            key = keys.of_publisher(publisher).lists(publisher, self.table.owner)
            current = packing.pack(self.to_table(by_publisher[publisher]))
            if self._redis.hget(key, self.table.field) != current or self._redis.pttl(key) < DAY:
                self._publish(publisher)

        shards.for_each(self._redis, by_publisher, restore_one)

    def _find(self, query: Row) -> list[Row]:
        """Oldest first."""
        documents = list(self._documents.find(query).sort([("created", 1), ("_id", 1)]))
        refuse_newer(self.collection, max((document["format"] for document in documents), default=0), FORMAT)
        return documents

    def _publish(self, publisher: str) -> None:
        # Under a lock, or a slow writer could undo a revocation with what it read before.
        name = f"{keys.of_publisher(publisher).prefix}lock:{self.table.owner}:{publisher}"
        with self._redis.lock(name, _LOCK_SECONDS, sleep=0.01, blocking_timeout=2 * _LOCK_SECONDS):
            value = self.to_table(self._find({"publisher": publisher}))
            TableWriter(self._redis, publisher, self.table).write(value)
