"""Stores each delivery in a stream by the deadline, or else in the spool, or else refuses it.

An article is first synced to a spool of its own, which keeps it until it is archived.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Collection
from contextlib import closing, suppress

from readnext.feed.messages import Article, Reply, Request
from readnext.feed.stamps import MAX_LEAD
from readnext.gateway.ingest.article_spool import ArticleSpool
from readnext.gateway.ingest.batcher import AppendBatcher, Batch, OnStored, now
from readnext.gateway.ingest.clocks import PublisherClocks
from readnext.gateway.ingest.spool import ARTICLES, Spool
from readnext.process import log, private_folder
from readnext.settings import Settings
from readnext.storage.connect import OUTAGES, AsyncRedis, connectors
from readnext.storage.mongo import erased_readers
from readnext.storage.redis import keys
from readnext.storage.redis.streams import Delivery, ReaderContext, appending
from readnext.storage.redis.streams.append_connection import AppendConnection

_DRAIN_BATCH = 200
_LINGER_BACKLOG_BYTES = 3_000_000
_WARN_SECONDS = 10


class Ingestor:
    def __init__(self, redis: AsyncRedis, settings: Settings, loading: Collection[int] = ()) -> None:
        """`loading` has the partitions whose lists are not here yet. Another gateway should answer those."""
        self.spools = [Spool(private_folder(settings.dir / name)) for name in ("spool", ARTICLES)]
        self.spool = self.spools[0]
        self.articles = ArticleSpool(redis, self.spools[1], self._route, self._refuse)
        self.clocks = PublisherClocks(settings)
        self.refusal = ""
        """Why the latest delivery to be refused was."""
        self.shed = 0
        self._linger = False
        """While the workers are behind, events go in fewer round trips, which leaves the workers more CPU."""
        self._redis, self._settings, self._loading = redis, settings, loading
        self._loop = asyncio.get_running_loop()
        self._closed = AppendBatcher(None, settings.deadline, self._fall_back)
        self._batchers = [self._closed] * keys.PARTITIONS
        self._by_server: dict[str, AppendBatcher] = {}
        self._no_events = self._no_appends = self._no_spool = ""
        """Each a reason, while it holds."""
        self._is_behind = False
        self._warn_at: dict[str, float] = {}

    def set_backpressure(self, backlog_bytes: int, spool_bytes: int) -> None:
        """Events are refused first, so that requests are still answered."""
        self._linger = backlog_bytes > _LINGER_BACKLOG_BYTES
        backlog = backlog_bytes / 1e6 / self._settings.max_backlog_mb
        spool = spool_bytes / 1e6 / self._settings.max_spool_mb
        self._no_spool = "the spool is full" if spool >= 1 else ""
        self._no_appends = "the archive is too far behind" if backlog >= 1.5 else ""
        if backlog >= 1:
            self._no_events = "the archive is too far behind to take events"
        else:
            self._no_events = "the spool is too full to take events" if spool >= 0.75 else ""

    def submit(self, delivery: Delivery, on_stored: OnStored) -> None:
        message = delivery.message
        message.timed = message.time > 0
        message.time = min(message.time, delivery.received + MAX_LEAD)
        if type(message) is Article:
            message.received = delivery.received
            message.is_direct = not message.timed or message.source == delivery.kind == "api"
            if self._no_spool:
                self._refuse([(delivery, on_stored)], self._no_spool)
            else:
                self.articles.add(delivery, on_stored)
        else:
            self._route(delivery, on_stored)

    def _route(self, delivery: Delivery, on_stored: OnStored) -> None:
        message = delivery.message
        partition = keys.partition_of(message.publisher)
        if self._no_events and not isinstance(message, Request | Article | Reply):
            self._refuse([(delivery, on_stored)], self._no_events)
        elif partition in self._loading and type(message) is Request:
            self._refuse([(delivery, on_stored)], "this gateway has no lists until Redis answers")
        elif self._no_appends:
            self._fall_back([(delivery, on_stored)], self._no_appends)
        else:
            linger = self._linger and type(message) is not Request
            self._batchers[partition].submit(partition, delivery, on_stored, linger)

    def record(self, delivery: Delivery) -> None:
        """Keeps one of our own replies without a second wait on Redis: it goes by way of the spool."""
        if self._spool((delivery,)):
            partition = keys.partition_of(delivery.message.publisher)
            self._loop.call_soon(self._batchers[partition].submit, partition, delivery, _ignore)

    async def connect(self) -> None:
        """Opens a connection to each server that lacks one."""
        if all(batcher.is_open for batcher in self._batchers):
            return
        async with asyncio.timeout(3):
            found = await connectors(self._redis, [names.stream for names in keys.OF])
        servers = dict(found)
        for server in self._by_server.keys() - servers.keys():
            self._by_server.pop(server).close(ConnectionError("its partitions have moved"))
        for server, connector in servers.items():
            if not self._by_server.get(server, self._closed).is_open:
                with suppress(*OUTAGES):
                    async with asyncio.timeout(2):
                        opened = await AppendConnection.open(connector(), self.clocks.admission)
                    batcher = AppendBatcher(opened, self._settings.deadline, self._fall_back)
                    self._by_server[server] = batcher
        self._batchers = [self._by_server.get(server, self._closed) for server, _ in found]

    async def drain(self) -> None:
        """Moves the spool into the streams. Raises if Redis does not take it."""
        if not self._no_appends and any(batcher.is_open for batcher in self._batchers):
            # Sealing only once the older files are gone keeps an outage from making many small ones.
            if self._is_behind:
                await self._drain_sealed()
            self.spool.seal()
            await self._drain_sealed()

    async def _drain_sealed(self) -> None:
        self._is_behind = True
        with closing(self.spool.take()) as files:
            for deliveries in files:
                await self._append(await self._without_erased(deliveries))
        self._is_behind = False

    async def reconcile(self) -> None:
        """Deletes the spooled articles that are archived, and appends again those that Redis has lost."""
        await self.articles.reconcile(self._append)

    async def _append(self, deliveries: list[Delivery]) -> None:
        if self._no_appends:
            raise BlockingIOError(self._no_appends)
        by_partition = defaultdict(list)
        for delivery in deliveries:
            by_partition[keys.partition_of(delivery.message.publisher)].append(delivery)
        for partition, batch in by_partition.items():
            for start in range(0, len(batch), _DRAIN_BATCH):
                async with asyncio.timeout(2):
                    part = batch[start : start + _DRAIN_BATCH]
                    await appending.append(self._redis, partition, part, self.clocks.admission)

    async def _without_erased(self, deliveries: list[Delivery]) -> list[Delivery]:
        oldest = min((delivery.received for delivery in deliveries), default=now())
        if now() - oldest < erased_readers.GRACE_PERIOD:
            return deliveries
        async with asyncio.timeout(2):
            marks = await erased_readers.since(self._redis, oldest)
        return [each for each in deliveries if not erased_readers.covers(marks, each.message, each.received)]

    def _fall_back(self, batch: Batch, cause: object) -> None:
        self._warn("answering from memory and spooling: %s", cause)
        if failure := self._spool([delivery for delivery, _ in batch]):
            self._refuse(batch, f"Redis did not take the message, and {failure}")
            return
        for _, on_stored in batch:
            on_stored(True, None)

    def _spool(self, deliveries: Collection[Delivery]) -> str:
        """Returns why not, if they could not be spooled."""
        try:
            if not self._no_spool:
                self.spool.add(deliveries)
        except OSError as error:
            return f"the spool cannot be written: {error.strerror or error}"
        return self._no_spool

    def _refuse(self, batch: Batch, reason: str) -> None:
        self._warn("refusing messages: %s", reason)
        self.refusal = reason
        self.shed += len(batch)
        for _, on_stored in batch:
            on_stored(False, None)

    def _warn(self, text: str, cause: object) -> None:
        if time.monotonic() >= self._warn_at.get(text, 0):
            self._warn_at[text] = time.monotonic() + _WARN_SECONDS
            log.warning(text, cause)


def _ignore(_is_stored: bool, _known: ReaderContext | None) -> None:
    pass
