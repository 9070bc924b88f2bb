"""Backups: a ZIP file of MongoDB's collections as BSON."""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import bson
import msgspec
from bson.codec_options import CodecOptions
from bson.errors import BSONError
from bson.raw_bson import RawBSONDocument
from msgspec import Struct

from readnext.durations import SECOND
from readnext.errors import UserError
from readnext.operations.migrations import filter_keys, migrate
from readnext.process import sync_to_disk
from readnext.storage import formats
from readnext.storage.connect import Document
from readnext.storage.mongo import (
    dashboard,
    disks,
    erased_readers,
    erasure_requests,
    logins,
    metrics,
    profiles,
    snapshots,
)
from readnext.storage.mongo.api_keys import ApiKeys
from readnext.storage.mongo.publishers import SavedPublishers
from readnext.storage.redis import keys
from readnext.storage.stores import Stores
from readnext.workers.jobs.archiver import Archiver
from readnext.workers.jobs.profile_matcher import MATCHER
from readnext.workers.jobs.statistics import STATISTICS

FORMAT = 1

_MANIFEST = "manifest.json"
_FILTER_KEYS = "profiles.msgpack"  # only beside data of format 1
_CHUNK = 1000
_RAW = CodecOptions(RawBSONDocument, tz_aware=True)
_LEFT_OUT = (formats.COLLECTION, disks.COLLECTION, f"{snapshots.BUCKET}.files", f"{snapshots.BUCKET}.chunks")
_ARCHIVE = ("messages", logins.COLLECTION)
_ERASURES = (erased_readers.COLLECTION, erasure_requests.COLLECTION)
_LASTING: dict[str, Document] = {name: {} for name in _ERASURES} | {
    ApiKeys.collection: {"revoked": {"$ne": None}}
}
"""What outlives a restore, so that it undoes no erasure, request for one, or revocation."""


class _Versions(Struct):
    format: int
    mongodb_format: int = 0


class Saved(Struct):
    documents: int
    indexes: list[dict[str, Any]]


class Manifest(Struct):
    format: int
    mongodb_format: int
    collections: dict[str, Saved]

    @property
    def messages(self) -> int:
        return self.collections["messages"].documents


def back_up(stores: Stores, path: Path) -> Manifest:
    """The system may be running. The file appears only once it is whole, and only its owner can read it."""
    manifest, partial = (
        Manifest(FORMAT, formats.MONGODB, {}),
        path.with_name(f"{path.name}.{os.getpid()}.part"),
    )
    partial.touch(0o600, exist_ok=False)
    try:
        with ZipFile(partial, "w", ZIP_DEFLATED, compresslevel=1) as file:
            for partition, state in enumerate(stores.streams.partitions()):
                if state.rebuilt is not None:
                    SavedPublishers(stores.mongo).save(partition, state.clocks)
            # These jobs save their positions beside their results, and the two must agree.
            with stores.leases.suspended(
                u for u in stores.leases.tokens(0) if u.name in (STATISTICS, MATCHER)
            ):
                for name in sorted(set(_collections(stores)) - {*_ARCHIVE, *_LEFT_OUT}):
                    if not name.startswith(metrics.RECOUNT):
                        manifest.collections[name] = _save(stores, file, name)
            Archiver(stores).drain()  # so that the figures count nothing that the messages lack
            for name in _ARCHIVE:
                manifest.collections[name] = _save(stores, file, name)
            file.writestr(_MANIFEST, msgspec.json.encode(manifest))
        sync_to_disk(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return manifest


def verify(path: Path) -> Manifest:
    with _reading(path) as file:
        versions = msgspec.json.decode(file.read(_MANIFEST), type=_Versions)
        formats.refuse_newer(f"the backup {path}", versions.format, FORMAT)
        formats.refuse_newer(f"the data in {path}", versions.mongodb_format, formats.MONGODB)
        manifest = msgspec.json.decode(file.read(_MANIFEST), type=Manifest)
        for name in ("messages", *manifest.collections):
            file.getinfo(f"{name}.bson")
        if manifest.mongodb_format == 1:
            file.getinfo(_FILTER_KEYS)
        if damaged := file.testzip():
            raise BadZipFile(f"{damaged} fails its checksum")
    return manifest


def restore(stores: Stores, path: Path, manifest: Manifest, replace: bool) -> int:
    """Returns how many messages it loaded: no forgotten reader's. Workers rebuild Redis and the models."""
    if running := stores.registry.confirmed_members():
        raise UserError(f"stop the system first: a {running[0].role} is running on {running[0].host}")
    has_data = stores.streams.backlog() or any(stores.mongo[name].find_one() for name in _records(stores))
    if has_data and not (replace or formats.is_restoring(stores.mongo)):
        raise UserError("the stores already hold data: add --replace to delete it")
    marks = stores.erased_readers.times()
    formats.begin_restore(stores.mongo)
    stale = stores.redis.scan_iter(keys.PATTERN, count=_CHUNK)
    while some := list(islice(stale, _CHUNK)):
        stores.redis.unlink(*some)
    for name in set(_collections(stores)) - {formats.COLLECTION}:
        if name in _LASTING:
            stores.mongo[name].delete_many({"$nor": [_LASTING[name]]})
        elif stores.mongo[name].find_one():  # an empty one may have been sharded for this
            stores.mongo.drop_collection(name)
    formats.set_mongodb(stores.mongo, manifest.mongodb_format)
    with _reading(path) as file:
        loaded = {
            name: _load(stores, file, name, saved, marks) for name, saved in manifest.collections.items()
        }
        if manifest.mongodb_format == 1:
            filter_keys.from_backup(stores, file.read(_FILTER_KEYS))
    formats.end_restore(stores.mongo)
    migrate(stores)
    for partition in range(keys.PARTITIONS):
        stores.streams.admit(partition, SavedPublishers(stores.mongo).load(partition))
    stores.erased_readers.publish()
    return loaded["messages"]


@contextmanager
def _reading(path: Path) -> Iterator[ZipFile]:
    try:
        with ZipFile(path) as file:
            yield file
    except (BadZipFile, KeyError, EOFError, zlib.error, msgspec.DecodeError, BSONError) as error:
        raise UserError(f"{path} is not a readnext backup, or is damaged: {error}") from None


def _collections(stores: Stores) -> list[str]:
    return [name for name in stores.mongo.list_collection_names() if not name.startswith("system.")]


def _records(stores: Stores) -> set[str]:
    """The collections that a system which has been told nothing leaves empty."""
    return set(_collections(stores)) - {
        *_LEFT_OUT,
        *_ERASURES,
        "publishers",
        "figures_journal",
        profiles.MARKS,
        dashboard.INCIDENTS,
    }


def _save(stores: Stores, file: ZipFile, name: str) -> Saved:
    collection: Any = stores.mongo.get_collection(name, _RAW)
    count = 0
    # A cursor would follow a busy archive for ever.
    last = collection.find_one(sort=[("position", -1)]) if name == "messages" else None
    query = {"position": {"$lte": last["position"]}} if last else {}
    with file.open(f"{name}.bson", "w", force_zip64=True) as entry:
        for document in collection.find(query):
            entry.write(document.raw)
            count += 1
    indexes = (index for index in stores.mongo[name].list_indexes() if index["name"] != "_id_")
    return Saved(count, [msgspec.to_builtins(index.to_dict(), enc_hook=int) for index in indexes])  # type: ignore[attr-defined]


def _load(stores: Stores, file: ZipFile, name: str, saved: Saved, marks: erased_readers.ErasureTimes) -> int:
    collection = stores.mongo.get_collection(name, _RAW, write_concern=stores.archive.messages.write_concern)
    if saved.indexes:
        stores.mongo.command("createIndexes", name, indexes=saved.indexes)
    count = 0
    with file.open(f"{name}.bson") as entry:
        documents = bson.decode_file_iter(entry, _RAW)
        while chunk := list(islice(documents, _CHUNK)):
            if name in _LASTING:
                held = set(collection.distinct("_id", {"_id": {"$in": [each["_id"] for each in chunk]}}))
                chunk = [document for document in chunk if document["_id"] not in held]
            elif marks:
                chunk = [document for document in chunk if not _is_forgotten(document, marks)]
            if chunk:
                collection.insert_many(chunk)
            count += len(chunk)
    return count


def _is_forgotten(document: RawBSONDocument, marks: erased_readers.ErasureTimes) -> bool:
    received = int(document["received"].timestamp() * SECOND) if "received" in document else 0
    publisher, readers = document.get("publisher", ""), map(document.get, ("reader", "anonymous"))
    return any(erased_readers.covers_reader(marks, publisher, reader, received) for reader in readers)
