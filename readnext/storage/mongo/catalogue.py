"""The catalogue's records in MongoDB. They outlive the messages that made them."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import msgspec
from msgspec import Struct, structs
from pymongo import DeleteOne, ReplaceOne, ReturnDocument
from pymongo.errors import BulkWriteError

from readnext.catalogue.aliases import MAX_SHARING, Aliases, keys_of
from readnext.catalogue.entry import Entry
from readnext.durations import NEVER
from readnext.storage.connect import Mongo
from readnext.storage.formats import refuse_newer
from readnext.storage.mongo.archive import DURABLE, are_duplicates

FORMAT = 1
_CHUNK = 2000

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Entry).decode


class Checkpoint(Struct):
    """How far the records reach. They may reach further, since a message can safely be applied again."""

    position: int = 0
    import_edition: int = 0
    declared_since: int = NEVER


class CatalogueRecords:
    def __init__(self, mongo: Mongo, publisher: str) -> None:
        self._publisher, self._prefix = publisher, f"{len(publisher)}:{publisher}:"
        # A backup reads collections in the order of their names, and must have the checkpoints first.
        self._checkpoints = mongo.get_collection("catalogue_checkpoints", write_concern=DURABLE)
        """One document for each publisher."""
        self._entries = mongo.get_collection("catalogue_entries", write_concern=DURABLE)
        """One document for each entry of a `Catalogue`, which bounds them."""
        self._generation = 0

    def claim(self) -> Checkpoint:
        """From now on, no earlier claimant can overwrite what this one saves."""
        self._entries.create_index("keys")
        change = {"$inc": {"generation": 1}, "$max": {"format": FORMAT}}
        found: Any = self._checkpoints.find_one_and_update(
            {"_id": self._publisher}, change, upsert=True, return_document=ReturnDocument.AFTER
        )
        refuse_newer("the catalogue", found["format"], FORMAT)
        self._generation = found["generation"]
        return Checkpoint(
            **{name: int(found[name]) for name in Checkpoint.__struct_fields__ if name in found}
        )

    def entries(self) -> Iterator[Entry]:
        with self._entries.find({"_id": {"$gte": self._prefix, "$lt": self._prefix[:-1] + ";"}}) as documents:
            yield from map(_entry, documents)

    def get(self, id: str) -> Entry | None:
        document = self._entries.find_one({"_id": self._prefix + id})
        return _entry(document) if document else None

    def get_many(self, ids: Sequence[str]) -> Iterator[Entry]:
        """Those that exist, in the order given."""
        for start in range(0, len(ids), _CHUNK):
            wanted = [self._prefix + id for id in ids[start : start + _CHUNK]]
            found = {document["_id"]: document for document in self._entries.find({"_id": {"$in": wanted}})}
            yield from (_entry(found[key]) for key in wanted if key in found)

    def find(self, name: str) -> tuple[str, ...]:
        """The ids of the articles with this alias, also of inactive ones, which have no cards."""
        queries = ({"keys": self._prefix + key} for key in dict.fromkeys(keys_of(name)))
        found = (_entry(each) for query in queries for each in self._entries.find(query, limit=MAX_SHARING))
        aliases = Aliases()
        for entry in {entry.id: entry for entry in found}.values():
            aliases.add(entry.id, entry.aliases)
        return aliases.find(name)

    def version(self) -> object:
        """It changes once the entries of further messages are saved. None if there are no records."""
        return self._checkpoints.find_one({"_id": self._publisher})

    def position(self) -> int:
        """How far into the stream the records reach."""
        return int((self._checkpoints.find_one({"_id": self._publisher}) or {}).get("position", 0))

    def save(self, entries: Mapping[str, Entry | None], checkpoint: Checkpoint) -> None:
        """Deletions come last, since another entry may have taken over a deleted one's withdrawal."""
        self._write(
            ReplaceOne(self._own(id), self._document(entry), upsert=True)
            for id, entry in entries.items()
            if entry
        )
        self._write(DeleteOne(self._own(id)) for id, entry in entries.items() if not entry)
        own = {"_id": self._publisher, "generation": self._generation}
        self._checkpoints.update_one(own, {"$set": structs.asdict(checkpoint)})

    def _document(self, entry: Entry) -> dict[str, Any]:
        keys = sorted({self._prefix + key for alias in entry.aliases for key in keys_of(alias)})
        return {"format": FORMAT, "generation": self._generation, "entry": _encode(entry), "keys": keys}

    def _own(self, id: str) -> dict[str, Any]:
        return {"_id": self._prefix + id, "generation": {"$lte": self._generation}}

    def _write(self, operations: Iterator[Any]) -> None:
        while chunk := list(islice(operations, _CHUNK)):
            try:
                self._entries.bulk_write(chunk, ordered=False)
            except BulkWriteError as error:
                if not are_duplicates(error):  # those are a later claimant's
                    raise


def _entry(document: Mapping[str, Any]) -> Entry:
    refuse_newer("an entry of the catalogue", document["format"], FORMAT)
    return _decode(document["entry"])
