"""Deletes the spool's files once the archive has them, and appends again whatever Redis lacks."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path

from readnext.gateway.ingest.batcher import now
from readnext.gateway.ingest.lost_shards import LostShards
from readnext.gateway.ingest.spool import Contents, Spool, contents_of, idle_seconds, is_own_file, touch
from readnext.storage.connect import OUTAGES, Redis
from readnext.storage.mongo import erased_readers
from readnext.storage.mongo.erased_readers import ErasureTimes
from readnext.storage.redis import keys, shards
from readnext.storage.redis.streams import appending, receipts
from readnext.storage.redis.streams.appending import Admission, Append
from readnext.storage.redis.streams.receipts import Receipt

FILES_AT_ONCE = 32
_TAKE_OVER_SECONDS = 2


class Reconciler:
    """Any number may share a folder, since receipts tell each what the others have done.

    It blocks, so a gateway runs it in a thread.
    """

    def __init__(
        self,
        redis: Redis,
        spool: Spool,
        admission: Admission,
        erased_since: Callable[[int], ErasureTimes | None],
    ) -> None:
        """`erased_since` gives None while it cannot tell who has been erased."""
        self.may_append = True
        self._redis, self._spool, self._admission, self._erased_since = redis, spool, admission, erased_since
        self._lost_shards = LostShards(redis, spool)
        self._contents: dict[Path, Contents] = {}
        self._checked_at: dict[Path, float] = {}
        self._complete: dict[Path, dict[int, bytes]] = {}
        """The receipts that were last found to name all of a file's deliveries."""

    def step(self) -> None:
        """Checks the files that have waited longest for it. Other gateways get to check their own."""
        with suppress(*OUTAGES):  # the files must be synced even if Redis is down
            self._lost_shards.look()
        paths = list(filterfalse(self._lost_shards.is_parked, self._spool.files()))
        self._spool.sync_overdue(paths)
        for path in (self._contents.keys() | self._checked_at.keys()) - {*paths}:
            self._forget(path)
        paths = [path for path in paths if is_own_file(path) or idle_seconds(path) > _TAKE_OVER_SECONDS]
        self.check(sorted(paths, key=lambda path: self._checked_at.get(path, 0))[:FILES_AT_ONCE])

    def check_all(self, give_up: float = float("inf")) -> None:
        """Each file once, oldest first, until that monotonic time."""
        for path in self._spool.files():
            if time.monotonic() < give_up:
                self.check([path])

    def check(self, paths: Sequence[Path]) -> None:
        while self._spool.sealed:
            sealed, contents = self._spool.sealed.popleft()
            self._contents[sealed] = contents
        for path in paths:
            if path not in self._contents and (appends := self._spool.read(path)) is not None:
                self._contents[path] = contents_of(appends)
        paths = sorted(path for path in paths if path in self._contents)
        found = self._by_shard(receipts.read, [(at, p.stem) for p in paths for at in self._contents[p]])
        done: list[receipts.Name] = []
        for path in paths:
            own = {at: found[at, path.stem] for at in self._contents[path] if (at, path.stem) in found}
            lost = self._contents[path].keys() - own.keys()
            if not self._is_complete(path, own):
                self._append_missing(path, own, lost)
            elif all(receipt.is_archived for receipt in own.values()):
                if not lost or self._lost_shards.park(path, lost):
                    self._spool.remove(path)
                    done += [(at, path.stem) for at in own]
            elif is_own_file(path):
                touch(path)
            self._checked_at[path] = time.monotonic()
        self._by_shard(receipts.discard, done)

    def _by_shard(
        self,
        call: Callable[[Redis, list[receipts.Name]], dict[receipts.Name, Receipt] | None],
        names: list[receipts.Name],
    ) -> dict[receipts.Name, Receipt]:
        return shards.gather(
            self._redis,
            lambda own: call(self._redis, [name for name in names if name[0] in own]),
            {partition for partition, _ in names},
        )

    def _is_complete(self, path: Path, found: dict[int, Receipt]) -> bool:
        texts = {partition: receipt.text for partition, receipt in found.items()}
        if texts != self._complete.get(path):
            if not all(each.numbers().issuperset(self._contents[path][at]) for at, each in found.items()):
                return False
            self._complete[path] = texts
        return True

    def _append_missing(self, path: Path, found: dict[int, Receipt], lost: set[int]) -> None:
        # Read after the receipts, which are discarded only once the file has gone.
        if not self.may_append or (appends := self._spool.read(path)) is None:
            return
        oldest = min((each.delivery.received for each in appends), default=now())
        erased = {} if now() - oldest < erased_readers.GRACE_PERIOD else self._erased_since(oldest)
        if erased:
            appends = [
                each
                for each in appends
                if not erased_readers.covers(erased, each.delivery.message, each.delivery.received)
            ]
        self._contents[path] = {at: [] for at in found} | contents_of(appends)
        missing: dict[int, list[Append]] = defaultdict(list)
        appended = {at: receipt.numbers() for at, receipt in found.items()}
        for each in appends:
            message = each.delivery.message
            if erased is None and erased_readers.message_readers(message):
                continue  # its reader may have been erased
            partition = keys.partition_of(message.publisher)
            if partition not in lost and each.number not in appended.get(partition, ()):
                missing[partition].append(each)
        for partition, own in missing.items():
            appending.append(self._redis, partition, own, self._admission)

    def _forget(self, path: Path) -> None:
        self._contents.pop(path, None)
        self._checked_at.pop(path, None)
        self._complete.pop(path, None)
