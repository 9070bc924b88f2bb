"""How often a publisher's history has been added to, so that models know when to learn it afresh."""

import time

from readnext.durations import DAY
from readnext.storage.redis import keys
from readnext.storage.stores import Stores

FORMAT = 1


class ImportVersion:
    collection = "imports"

    def __init__(self, stores: Stores, publisher: str) -> None:
        self._redis, self._publisher = stores.redis, publisher
        self._messages, self._streams = stores.archive.messages, stores.streams
        self._documents = stores.mongo[self.collection]
        """One document for each publisher."""
        self._key = f"{keys.of_publisher(publisher).prefix}imported:{publisher}"
        """String: the latest version, for running workers, which must not wait on MongoDB. Lasts a week."""
        self._announced, self._ask_at = 0, 0.0
        self._has_begun = False

    def version(self) -> int:
        found = self._documents.find_one({"_id": self._publisher})
        return found.get("edition", 0) if found else 0

    def is_open(self) -> bool:
        """Whether an import is running, or was interrupted."""
        return bool(self._documents.find_one({"_id": self._publisher, "is_open": True}))

    def announced(self) -> int:
        """The version as it was at most a second ago, or 0 if no import is recent."""
        if time.monotonic() >= self._ask_at:
            self._announced, self._ask_at = int(self._redis.get(self._key) or 0), time.monotonic() + 1
        return self._announced

    def among(self, ids: list[str]) -> set[str]:
        """Archived ids, these among them if they are there. Cheap if these are neighbours."""
        found = self._messages.find({"_id": {"$gte": min(ids), "$lte": max(ids)}}, {"_id": 1})
        return {document["_id"] for document in found}

    def begin(self) -> None:
        """Notes that history is being added, so that a later run finishes what an interrupted one began."""
        change = {"$set": {"format": FORMAT, "is_open": True}}
        self._documents.update_one({"_id": self._publisher}, change, upsert=True)
        self._has_begun = True

    def finish(self) -> None:
        """If history was added, has the workers learn it."""
        if self._has_begun:  # another import may have finished meanwhile
            self.begin()
        begun = {"_id": self._publisher, "is_open": True}
        if self._documents.update_one(begun, {"$inc": {"edition": 1}}).matched_count:
            self._streams.admit(keys.partition_of(self._publisher), {self._publisher: None})
            self._redis.set(self._key, self.version(), px=7 * DAY)
            self._streams.wake(keys.partition_of(self._publisher))
            self._documents.update_one(begun, {"$set": {"is_open": False}})
