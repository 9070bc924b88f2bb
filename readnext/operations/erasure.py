"""Erases readers from every store, whether or not the system is running."""

import time
from typing import NamedTuple

from readnext.durations import SECOND
from readnext.feed.messages import PageMessage
from readnext.gateway.api.limits import PUBLIC_READER
from readnext.gateway.ingest.spool import Spool
from readnext.settings import Settings
from readnext.storage.mongo import erased_readers
from readnext.storage.mongo.metrics import MetricsStore
from readnext.storage.redis import keys, profiles
from readnext.storage.redis.state_parts import CARDS
from readnext.storage.redis.streams import UNREADABLE, encode
from readnext.storage.stores import Stores
from readnext.workers.jobs.archiver import ARCHIVE, Archiver


class Erased(NamedTuple):
    messages: int
    publishers: list[str]
    """Those whose models start again."""


def forget(stores: Stores, settings: Settings, ids: list[str], publisher: str | None) -> Erased:
    """An id also stands for the reader whom browsers report under it, and for a public profile's token."""
    readers = [*ids, *(PUBLIC_READER + id for id in ids)]
    digests = [erased_readers.digest(reader, publisher) for reader in (*readers, *map(profiles.name_of, ids))]
    everywhere = [publisher] if publisher else list(stores.streams.clocks())

    # From here on no spool lets their messages through. Those already on their way arrive meanwhile.
    stores.erased_readers.add(digests, stores.registry.now())
    time.sleep(2 * erased_readers.GRACE_PERIOD / SECOND)
    Archiver(stores).drain()
    for partition in {keys.partition_of(publisher)} if publisher else range(keys.PARTITIONS):
        _erase_from_stream(stores, partition, readers, publisher)

    found = stores.archive.of_readers(readers, publisher)
    recorded = [id for id in everywhere if _has_records(stores, id, readers)]
    affected = stores.erased_readers.unfinished(digests, {*found, *recorded})
    messages = [id for own in found.values() for id in own]
    stores.archive.erase(messages)
    _erase_undecodable(stores, settings, readers)

    partitions = set(map(keys.partition_of, affected))
    units = stores.leases.tokens(0)
    with stores.leases.suspended(
        u for u in units if u.partition in partitions and u.name not in (ARCHIVE, CARDS)
    ):
        for id in affected:
            stores.snapshots.discard_all(id, but=CARDS)
            stores.histories.erase(keys.partition_of(id), [keys.reader(id, reader) for reader in readers])
        for reader in readers:
            MetricsStore(stores.mongo).forget(reader, publisher)
    for id in everywhere:
        profiles.MatchedArticles(stores.redis, id).forget(ids)
    if not settings.redis_url:
        _rewrite_log(stores)
    stores.erased_readers.finish(digests)
    return Erased(len(messages), sorted(affected))


def _has_records(stores: Stores, publisher: str, readers: list[str]) -> bool:
    names = keys.of_publisher(publisher)
    return bool(
        stores.redis.exists(*(k for id in readers for k in names.records(keys.reader(publisher, id))))
    )


def _erase_from_stream(stores: Stores, partition: int, readers: list[str], publisher: str | None) -> None:
    archived, after = stores.streams.archived()[partition], 0
    while after < archived and (entries := stores.streams.read(partition, after).entries):
        theirs = []
        for entry in entries:
            try:
                message = entry.message()
            except UNREADABLE:
                is_theirs = _names_any(entry.data, readers)
            else:
                is_theirs = isinstance(message, PageMessage) and message.reader in readers
                is_theirs &= publisher in (None, message.publisher)
            if is_theirs and entry.position <= archived:
                theirs.append(entry.position)
        stores.streams.erase(partition, theirs)
        after = entries[-1].position


def _erase_undecodable(stores: Stores, settings: Settings, readers: list[str]) -> None:
    """What cannot be decoded goes if it might be theirs."""
    for document in stores.archive.unreadable.find():
        if _names_any(document["data"], readers):
            stores.archive.unreadable.delete_one({"_id": document["_id"]})
    for file in Spool(settings.dir / "spool").damaged():
        if _names_any(file.read_bytes(), readers):
            file.unlink()


def _names_any(data: bytes, readers: list[str]) -> bool:
    return any(encode(reader) in data for reader in readers)


def _rewrite_log(stores: Stores) -> None:
    """Redis's append-only file holds every command since it was last rewritten."""

    def wait() -> None:
        while stores.redis.info("persistence")["aof_rewrite_in_progress"]:
            time.sleep(0.05)

    wait()
    stores.redis.bgrewriteaof()
    wait()
