"""Model snapshots in MongoDB. They are only a cache of what the archive can rebuild."""

from secrets import token_hex
from typing import Any

import msgspec
from gridfs import GridFSBucket
from msgspec import Struct

from readnext.durations import NEVER
from readnext.storage.connect import Mongo

FORMAT = 2
BUCKET = "snapshots"


class Snapshot(Struct):
    position: int
    learner: bytes
    lists: dict[str, dict[str, bytes]]
    tick: int = 0
    latest: int = 0
    refused: int = NEVER
    """The latest stamp learnt, and the earliest that was taken to be in the future."""


class Snapshots:
    """Keeps the latest one for each publisher and job.

    A file's id begins with both. GridFS leaves the chunks of an interrupted upload behind, with nothing but
    that id to say whose they are, and they may name readers.
    """

    def __init__(self, mongo: Mongo) -> None:
        self._bucket = GridFSBucket(mongo, BUCKET)
        self._files, self._chunks = mongo[BUCKET].files, mongo[BUCKET].chunks

    def save(self, publisher: str, job: str, version: str, snapshot: Snapshot) -> None:
        id, about = _prefix(publisher, job) + token_hex(8), {"format": FORMAT, "version": version}
        self._bucket.upload_from_stream_with_id(id, job, msgspec.msgpack.encode(snapshot), metadata=about)
        self._delete(_under(publisher, job) | {"$ne": id})

    def load(self, publisher: str, job: str, version: str) -> Snapshot | None:
        """None unless one was saved in this format, by this version of the job."""
        query = {"_id": _under(publisher, job), "metadata.format": FORMAT, "metadata.version": version}
        for file in self._bucket.find(query).sort("uploadDate", -1).limit(1):
            return msgspec.msgpack.decode(file.read(), type=Snapshot)
        return None

    def discard(self, publisher: str, job: str) -> None:
        self._delete(_under(publisher, job))

    def discard_all(self, publisher: str, but: str) -> None:
        self._delete(_under(publisher) | {"$not": _under(publisher, but)})

    def _delete(self, ids: dict[str, Any]) -> None:
        self._files.delete_many({"_id": ids})
        self._chunks.delete_many({"files_id": ids})


def _prefix(*names: str) -> str:
    return "".join(f"{len(name)}:{name}:" for name in names)


def _under(*names: str) -> dict[str, Any]:
    """Matches the ids that begin with these names."""
    prefix = _prefix(*names)
    return {"$gte": prefix, "$lt": prefix[:-1] + ";"}
