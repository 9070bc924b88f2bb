"""Articles' updates and withdrawals, on disk from before they are acknowledged until they are archived."""

import asyncio
import os
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from pathlib import Path

from readnext.gateway.ingest.batcher import Batch, OnStored
from readnext.gateway.ingest.spool import Spool, is_own_file
from readnext.process import log
from readnext.storage.connect import AsyncRedis
from readnext.storage.redis import keys
from readnext.storage.redis.streams import Delivery, ReaderContext, appending
from readnext.storage.redis.streams.appending import Location

_FEW_FILES = 8
_SEAL_SECONDS = 5
_TAKE_OVER_SECONDS = 2

Append = Callable[[list[Delivery]], Awaitable[None]]
_Ends = dict[int, tuple[str, int]]
"""By partition, the id and position of a file's last entry in the stream."""


class ArticleSpool:
    def __init__(
        self,
        redis: AsyncRedis,
        spool: Spool,
        on_synced: Callable[[Delivery, OnStored], None],
        refuse: Callable[[Batch, str], None],
    ) -> None:
        self.spool = spool
        self._redis, self._on_synced, self._refuse = redis, on_synced, refuse
        self._waiting: Batch = []
        self._writer: asyncio.Task[None] | None = None
        self._writing = asyncio.Lock()
        self._seal_at = self._take_over_at = 0.0
        self._ends: dict[Path, _Ends] = {}
        """Redis only ever loses its latest writes, so while a file's ends are in place, all of it is."""

    def add(self, delivery: Delivery, on_stored: OnStored) -> None:
        """Deliveries that come during one sync share the next. They are passed on in order."""
        self._waiting.append((delivery, on_stored))
        self._writer = self._writer or asyncio.create_task(self._write())

    async def reconcile(self, append: Append) -> None:
        """Deletes the sealed files that are archived, whoever wrote them, and appends what Redis lacks."""
        paths = self.spool.files()
        if len(paths) <= _FEW_FILES or time.monotonic() >= self._seal_at:  # an outage must not make many
            await self.seal()
        self._ends = {path: self._ends[path] for path in paths if path in self._ends}
        if time.monotonic() >= self._take_over_at:
            self._take_over_at = time.monotonic() + _TAKE_OVER_SECONDS
        else:  # a live gateway reconciles its own
            paths = list(filter(is_own_file, paths))
        context = (self._ends.get(path, {}) for path in paths)
        found = await self._locate((at, id) for ends in context for at, (id, _) in ends.items())
        for path in paths:
            ends = self._ends.get(path)
            if ends is None or any(found[at, id].position != end for at, (id, end) in ends.items()):
                await self._restore(path, append)
            elif all(found[at, id].is_archived for at, (id, _) in ends.items()):
                self.spool.remove(path)
                del self._ends[path]

    async def seal(self) -> None:
        async with self._writing:
            self.spool.seal()
        self._seal_at = time.monotonic() + _SEAL_SECONDS

    async def _restore(self, path: Path, append: Append) -> None:
        self._ends.pop(path, None)
        if (deliveries := self.spool.read(path)) is None:
            return
        names = [(keys.partition_of(each.message.publisher), each.id) for each in deliveries]
        found = await self._locate(names)
        if lost := [each for each, name in zip(deliveries, names, strict=True) if not found[name].position]:
            await append(lost)
            found = await self._locate(names)
        if all(each.is_archived for each in found.values()):
            self.spool.remove(path)
        elif all(each.position for each in found.values()):
            in_order = sorted(found.items(), key=lambda item: item[1].position)
            self._ends[path] = {at: (id, each.position) for (at, id), each in in_order}

    async def _locate(self, names: Iterable[tuple[int, str]]) -> dict[tuple[int, str], Location]:
        by_partition = defaultdict(list)
        found: dict[tuple[int, str], Location] = {}
        for partition, id in names:
            by_partition[partition].append(id)
        for partition, ids in by_partition.items():
            async with asyncio.timeout(2):
                locations = await appending.locate(self._redis, partition, ids)
            found |= {(partition, id): each for id, each in zip(ids, locations, strict=True)}
        return found

    async def _write(self) -> None:
        try:
            while self._waiting:
                async with self._writing:
                    batch, self._waiting = self._waiting, []
                    try:
                        lock = await asyncio.to_thread(self.spool.add_synced, [each for each, _ in batch])
                    except Exception as error:  # every sender must be answered
                        if not isinstance(error, OSError):
                            log.exception("articles could not be spooled")
                        cause = getattr(error, "strerror", None) or error
                        self._refuse(batch, f"the article cannot be written to disk: {cause}")
                    else:
                        self._pass_on(batch, lock)
        finally:
            self._writer = None

    def _pass_on(self, batch: Batch, lock: int) -> None:
        """The file stays locked until all are answered, or a gateway would take them for lost."""
        unanswered = len(batch)

        def answer(on_stored: OnStored, is_stored: bool, context: ReaderContext | None) -> None:
            nonlocal unanswered
            if not (unanswered := unanswered - 1):
                os.close(lock)
            on_stored(is_stored, context)

        for delivery, on_stored in batch:
            self._on_synced(delivery, partial(answer, on_stored))
