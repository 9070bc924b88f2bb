"""Erasures that were asked for through the API, which wait to be carried out together."""

from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from pymongo import ReturnDocument

from readnext.storage.connect import Document, Mongo
from readnext.storage.formats import refuse_newer
from readnext.storage.mongo.archive import DURABLE

FORMAT = 1
COLLECTION = "erasure_requests"

_PENDING = {"reader": {"$exists": True}}


class ErasureRequest(NamedTuple):
    id: str
    publisher: str
    reader: str | None
    """None once they are erased."""
    received: datetime
    due: datetime
    erased: datetime | None


class ErasureRequests:
    def __init__(self, mongo: Mongo) -> None:
        self._documents = mongo.get_collection(COLLECTION, write_concern=DURABLE)
        """One small document for each request, kept for good. It names its reader until they are erased."""

    def add(self, id: str, publisher: str, reader: str, delay: int) -> ErasureRequest:
        """A repeat of the id does nothing."""
        self._documents.create_index("due", partialFilterExpression=_PENDING)
        now = datetime.now(UTC)
        new: Document = {"format": FORMAT, "publisher": publisher, "reader": reader}
        new |= {"received": now, "due": now + timedelta(milliseconds=delay)}
        stored: Any = self._documents.find_one_and_update(
            {"_id": id}, {"$setOnInsert": new}, upsert=True, return_document=ReturnDocument.AFTER
        )
        return _request(stored)

    def get(self, id: str, publisher: str) -> ErasureRequest | None:
        found = self._documents.find_one({"_id": id, "publisher": publisher})
        return _request(found) if found else None

    def pending(self, publisher: str | None = None) -> list[ErasureRequest]:
        """The first to be due comes first."""
        whose = {} if publisher is None else {"publisher": publisher}
        return list(map(_request, self._documents.find(_PENDING | whose).sort("due")))

    def readers(self, publisher: str | None = None) -> dict[str, list[str]]:
        """By publisher, the reader of each pending request."""
        found: dict[str, list[str]] = {}
        for request in self.pending(publisher):
            found.setdefault(request.publisher, []).append(request.reader or "")
        return found

    def publishers_due(self) -> list[str]:
        return self._documents.distinct("publisher", _PENDING | {"due": {"$lte": datetime.now(UTC)}})

    def finish(self, ids: list[str]) -> None:
        change = {"$set": {"erased": datetime.now(UTC)}, "$unset": {"reader": ""}}
        self._documents.update_many({"_id": {"$in": ids}}, change)


def _request(document: Document) -> ErasureRequest:
    refuse_newer("a request for erasure", document["format"], FORMAT)
    return ErasureRequest._make([document["_id"], *map(document.get, ErasureRequest._fields[1:])])
