"""Erases readers from every store, whether or not the system is running."""

import time
from itertools import chain
from typing import NamedTuple

from readnext.durations import SECOND
from readnext.settings import DAMAGED_SPOOLS, Settings
from readnext.storage.mongo import erased_readers, profiles
from readnext.storage.mongo.erasure_requests import ErasureRequests
from readnext.storage.mongo.logins import with_public
from readnext.storage.mongo.metrics import with_recounts
from readnext.storage.redis import keys, shards
from readnext.storage.redis.leases import WorkUnit
from readnext.storage.redis.state_parts import CARDS
from readnext.storage.redis.streams import UNREADABLE, encode
from readnext.storage.stores import Stores
from readnext.workers.jobs.archiver import ARCHIVE, Archiver

_ERASURE = "an erasure"
"""One runs at a time, or each would take the jobs' leases from the other."""
_MAX_BATCH = 10_000


class Erased(NamedTuple):
    messages: int
    publishers: list[str]
    """Those whose models start again."""


class _Readers(dict[str | None, set[str]]):
    """By publisher. Those under None are erased at every one."""

    def at(self, publisher: str) -> set[str]:
        return self.get(publisher, set()) | self.get(None, set())

    def digests(self) -> list[str]:
        """Of their ids, and of the names of the profiles that have those as tokens."""
        return [
            erased_readers.digest(name, publisher)
            for publisher, ids in self.items()
            for id in ids
            for name in (id, profiles.name_of(id))
        ]

    def may_be_in(self, data: bytes) -> bool:
        return any(encode(reader) in data for reader in chain(*self.values()))


def forget(stores: Stores, settings: Settings, ids: list[str], publisher: str | None) -> Erased:
    """An id also stands for the reader whom browsers report under it, and for a public profile's token.

    The ids that logins have linked to it are erased too.
    """
    requests, named = ErasureRequests(stores.mongo), set(ids)
    with stores.leases.exclusive(WorkUnit(_ERASURE, shards.reachable(stores.redis)[0])):
        met = [request.id for request in requests.pending(publisher) if request.reader in named]
        erased = _forget(stores, settings, ids, publisher)
        requests.finish(met)
    return erased


def forget_pending(stores: Stores, settings: Settings, publisher: str | None) -> int:
    """Carries out the API's requests, due or not. Returns how many there were."""
    pending = ErasureRequests(stores.mongo).readers(publisher)
    for whose, ids in pending.items():
        for start in range(0, len(ids), _MAX_BATCH):
            forget(stores, settings, ids[start : start + _MAX_BATCH], whose)
    return sum(map(len, pending.values()))


def _forget(stores: Stores, settings: Settings, ids: list[str], publisher: str | None) -> Erased:
    readers = _mark_erased(stores, ids, publisher)
    digests, archive = readers.digests(), stores.archive
    everywhere = [publisher] if publisher else [id for p in stores.streams.partitions() for id in p.clocks]
    for partition in keys.partitions_of(publisher):
        _erase_from_stream(stores, partition, readers)

    found = [archive.of_readers(list(own), whose) for whose, own in readers.items()]
    logins = [id for whose, own in readers.items() for id in archive.logins.naming(list(own), whose)]
    recorded = [id for id in everywhere if _has_records(stores, id, readers.at(id))]
    affected = stores.erased_readers.unfinished(digests, {*chain(*found), *recorded})
    messages = {*logins, *(id for each in found for id in chain(*each.values()))}
    archive.erase(list(messages))
    _erase_undecodable(stores, settings, readers)

    partitions = set(map(keys.partition_of, affected))
    going_on = (ARCHIVE, CARDS, _ERASURE)
    units = (u for u in stores.leases.tokens(0, partitions) if u.name not in going_on)
    with stores.leases.suspended(units):
        for id in affected:
            stores.snapshots.discard_all(id, but=CARDS)
            stores.histories.erase(keys.partition_of(id), [keys.reader(id, each) for each in readers.at(id)])
        all_metrics = with_recounts(stores.mongo)
        for whose, own in readers.items():
            for metrics in all_metrics:
                metrics.forget(list(own), whose)
            profiles.forget(stores.mongo, own, whose)
    if not settings.redis_url:
        _rewrite_log(stores)
    archive.logins.erase(logins)  # last, since a run that was interrupted finds the linked ids by them
    stores.erased_readers.finish(digests)
    return Erased(len(messages), sorted(affected))


def _mark_erased(stores: Stores, ids: list[str], publisher: str | None) -> _Readers:
    """From here on no spool lets their messages through, and those that were on their way are archived."""
    named = with_public(ids)
    readers = _Readers()
    for _ in range(2):  # again if a login was among those on their way
        found = _Readers({publisher: named})
        found.update(stores.archive.logins.linked(named, publisher).items())
        if found != readers:
            readers = found
            stores.erased_readers.add(readers.digests(), stores.registry.now())
            time.sleep(2 * erased_readers.GRACE_PERIOD / SECOND)
            Archiver(stores, lambda: keys.partitions_of(publisher)).drain()
    return readers


def _has_records(stores: Stores, publisher: str, readers: set[str]) -> bool:
    names = keys.of_publisher(publisher)
    return bool(
        stores.redis.exists(*(k for id in readers for k in names.records(keys.reader(publisher, id))))
    )


def _erase_from_stream(stores: Stores, partition: int, readers: _Readers) -> None:
    archived, after = stores.streams.archived([partition])[0], 0
    while after < archived and (entries := stores.streams.read(partition, after).entries):
        theirs = []
        for entry in entries:
            try:
                message = entry.message()
            except UNREADABLE:
                is_theirs = readers.may_be_in(entry.data)
            else:
                named = erased_readers.message_readers(message)
                is_theirs = any(id in readers.get(at, ()) for id in named for at in (message.publisher, None))
            if is_theirs and entry.position <= archived:
                theirs.append(entry.position)
        stores.streams.erase(partition, theirs)
        after = entries[-1].position


def _erase_undecodable(stores: Stores, settings: Settings, readers: _Readers) -> None:
    """What cannot be decoded goes if it might be theirs."""
    for document in stores.archive.unreadable.find():
        if readers.may_be_in(document["data"]):
            stores.archive.unreadable.delete_one({"_id": document["_id"]})
    for file in (settings.dir / DAMAGED_SPOOLS).glob("*"):
        if readers.may_be_in(file.read_bytes()):
            file.unlink()


def _rewrite_log(stores: Stores) -> None:
    """Redis's append-only file holds every command since it was last rewritten."""

    def wait() -> None:
        while stores.redis.info("persistence")["aof_rewrite_in_progress"]:
            time.sleep(0.05)

    wait()
    stores.redis.bgrewriteaof()
    wait()
