"""Model snapshots in MongoDB. They are only a cache of what the archive can rebuild."""

from contextlib import suppress
from typing import Any

import msgspec
from gridfs import GridFSBucket, NoFile
from msgspec import Struct

from readnext.storage.connect import Mongo

FORMAT = 1
BUCKET = "snapshots"


class Snapshot(Struct):
    position: int
    learner: bytes
    lists: dict[str, dict[str, bytes]]


class Snapshots:
    """Keeps the latest one for each publisher and job."""

    def __init__(self, mongo: Mongo) -> None:
        self._bucket = GridFSBucket(mongo, BUCKET)

    def save(self, publisher: str, job: str, version: str, snapshot: Snapshot) -> None:
        about = {"publisher": publisher, "job": job, "format": FORMAT, "version": version}
        older = [file._id for file in self._bucket.find(_of(publisher, job))]
        self._bucket.upload_from_stream(job, msgspec.msgpack.encode(snapshot), metadata=about)
        self._delete(older)

    def load(self, publisher: str, job: str, version: str) -> Snapshot | None:
        """None unless one was saved in this format, by this version of the job."""
        query = _of(publisher, job) | {"metadata.format": FORMAT, "metadata.version": version}
        for file in self._bucket.find(query).sort("uploadDate", -1).limit(1):
            return msgspec.msgpack.decode(file.read(), type=Snapshot)
        return None

    def discard(self, publisher: str, job: str) -> None:
        self._delete([file._id for file in self._bucket.find(_of(publisher, job))])

    def discard_all(self, publisher: str, but: str) -> None:
        query = {"metadata.publisher": publisher, "filename": {"$ne": but}}
        self._delete([file._id for file in self._bucket.find(query)])

    def _delete(self, ids: list[Any]) -> None:
        for id in ids:
            with suppress(NoFile):  # a job's former and present owners may both be at it
                self._bucket.delete(id)


def _of(publisher: str, job: str) -> dict[str, str | int]:
    return {"filename": job, "metadata.publisher": publisher}
