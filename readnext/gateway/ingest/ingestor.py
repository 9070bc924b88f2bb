"""Writes each delivery to the spool, which keeps it until it is archived, and then appends it to a stream.

What the spool does not take is refused. What Redis does not take by the deadline is appended later.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from threading import Lock

from readnext.feed.messages import Article, PageMessage, Request
from readnext.feed.stamps import MAX_LEAD
from readnext.gateway.ingest.batcher import AppendBatcher, Batch, OnStored
from readnext.gateway.ingest.clocks import PublisherClocks
from readnext.gateway.ingest.reconciler import Reconciler
from readnext.gateway.ingest.spool import FOLDERS, Spool
from readnext.gateway.ingest.synced_writer import SyncedWriter
from readnext.process import log, private_folder
from readnext.settings import Settings
from readnext.storage.connect import OUTAGES, AsyncRedis, Connector, connectors, open_redis
from readnext.storage.mongo import erased_readers
from readnext.storage.redis import keys
from readnext.storage.redis.streams import Delivery, ReaderContext, encode
from readnext.storage.redis.streams.append_connection import AppendConnection
from readnext.storage.redis.streams.appending import Append

_START_SECONDS = 3
_LINGER_BACKLOG_BYTES = 3_000_000
_WARN_SECONDS = 10
_LOST_SHARES = 0.5, 0.65  # of the spool, at which a lost shard's events are refused, and then all else


class Ingestor:
    def __init__(
        self,
        redis: AsyncRedis,
        settings: Settings,
        loading: Collection[int] = (),
        on_view: Callable[[PageMessage, int], None] = lambda view, stamp: None,
    ) -> None:
        """`loading` has the partitions whose lists are not here yet. Another gateway should answer those.

        `on_view` is told of each page view that is taken, and of its likely stamp.
        """
        self.spools = [Spool(private_folder(settings.dir / name)) for name in FOLDERS]
        articles, self.spool = self.spools
        self.clocks = PublisherClocks(settings)
        self._articles = SyncedWriter(articles, self._append, self._refuse)
        blocking, admission = open_redis(settings.redis), self.clocks.admission
        erased_since = partial(erased_readers.since, blocking)
        self._reconcilers = [Reconciler(blocking, spool, admission, erased_since) for spool in self.spools]
        self._reconciling = Lock()
        self.refusal = ""
        """Why the latest delivery to be refused was."""
        self.shed = 0
        self._linger = False
        """While the workers are behind, events go in fewer round trips, which leaves the workers more CPU."""
        self._redis, self._settings, self._loading, self._on_view = redis, settings, loading, on_view
        self._loop = asyncio.get_running_loop()
        self._closed = AppendBatcher(None, settings.deadline, self._fall_back)
        self._batchers = [self._closed] * keys.PARTITIONS
        self._by_server: dict[str, AppendBatcher] = {}
        self._no_events = self._no_appends = self._no_spool = self._suspension = ""
        """Each a reason, while it holds."""
        self._no_events_for: Collection[int] = ()
        self._no_spool_for: Collection[int] = ()
        self._warn_at: dict[str, float] = {}
        self._unwritten: Batch = []
        self._on_spooled: list[Callable[[], None]] = []
        self._is_urgent = False

    def set_backpressure(self, backlog_bytes: int, spool_bytes: int, lost: Collection[int] = ()) -> None:
        """Events are refused first, so that requests are still answered.

        The `lost` partitions, whose shards do not answer, are refused before they can crowd out the others.
        """
        self._linger = backlog_bytes > _LINGER_BACKLOG_BYTES
        backlog = backlog_bytes / 1e6 / self._settings.max_backlog_mb
        spool = spool_bytes / 1e6 / self._settings.max_spool_mb
        self._no_events_for, self._no_spool_for = (lost if spool >= share else () for share in _LOST_SHARES)
        self._no_spool = "the spool is full" if spool >= 1 else ""
        self._stop_appends(self._suspension or ("the archive is too far behind" if backlog >= 1.5 else ""))
        if backlog >= 1:
            self._no_events = "the archive is too far behind to take events"
        else:
            self._no_events = "the spool is too full to take events" if spool >= 0.75 else ""

    def suspend(self, reason: str) -> None:
        """Keeps deliveries in the spool alone, until it is called without a reason."""
        self._suspension = reason
        self._stop_appends(reason)

    def _stop_appends(self, reason: str) -> None:
        self._no_appends = reason
        for reconciler in self._reconcilers:
            reconciler.may_append = not reason

    def submit(self, delivery: Delivery, on_stored: OnStored) -> None:
        message = delivery.message
        message.timed = message.time > 0
        message.time = min(message.time, delivery.received + MAX_LEAD)
        if type(message) is Article:
            message.received = delivery.received
            message.is_direct = not message.timed or message.source == delivery.kind == "api"
        if self._no_events and not isinstance(message, Request | Article):
            self._refuse(on_stored, self._no_events)
        elif self._no_spool:
            self._refuse(on_stored, self._no_spool)
        elif self._no_events_for and keys.partition_of(message.publisher) in (
            self._no_spool_for if isinstance(message, Request | Article) else self._no_events_for
        ):
            self._refuse(on_stored, "this publisher's Redis shard is lost, and the spool is filling")
        elif type(message) is Article:
            self._articles.add(delivery, on_stored)
        elif type(message) is Request and keys.partition_of(message.publisher) in self._loading:
            self._refuse(on_stored, "this gateway has no lists until Redis answers")
        else:
            self._enqueue(delivery, on_stored)
            self._is_urgent |= type(message) is Request or not self._linger
            if isinstance(message, PageMessage) and message.is_view:
                self._on_view(
                    message, message.time or delivery.received + self.clocks.offset(message.publisher)
                )

    def record(self, delivery: Delivery) -> None:
        """Keeps one of our own replies without a second wait on Redis: it goes with the next batch."""
        self._enqueue(delivery, _ignore)

    def when_spooled(self, send: Callable[[], None]) -> None:
        """Calls it once the reply just recorded is in the spool."""
        self._on_spooled.append(send)

    async def connect(self) -> None:
        """Opens a connection to each server that lacks one."""
        if all(batcher.is_open for batcher in self._batchers):
            return
        async with asyncio.timeout(3):
            servers = await connectors(self._redis)
        for server in self._by_server.keys() - servers.keys():
            self._by_server.pop(server).close(ConnectionError("its partitions have moved"))
        await asyncio.gather(*(self._connect(server, *found) for server, found in servers.items()))

    async def _connect(self, server: str, partitions: list[int], connector: Connector) -> None:
        if not self._by_server.get(server, self._closed).is_open:
            with suppress(*OUTAGES):
                async with asyncio.timeout(2):
                    opened = await AppendConnection.open(connector(), self.clocks.admission)
                self._by_server[server] = AppendBatcher(opened, self._settings.deadline, self._fall_back)
        for partition in partitions:
            self._batchers[partition] = self._by_server.get(server, self._closed)

    async def take_over(self) -> None:
        """Appends what earlier gateways have left: all articles, and the rest if that does not take long."""
        articles, others = self._reconcilers
        await asyncio.to_thread(articles.check_all)
        await asyncio.to_thread(others.check_all, time.monotonic() + _START_SECONDS)

    async def reconcile(self, is_last: bool = False) -> None:
        """Deletes what is archived from the spools, and appends what Redis lacks.

        Files are sealed afterwards, so that their deliveries have reached Redis by the next call.
        """
        try:
            await asyncio.to_thread(self._reconcile)
        finally:
            for spool in self.spools if self._articles.is_idle else [self.spool]:
                if is_last:
                    spool.seal()
                spool.seal_if_due()

    def _reconcile(self) -> None:
        with self._reconciling:  # a cancelled call's thread may still be running
            try:
                self._reconcilers[0].step()
            finally:  # its files must be synced even if Redis is down
                self._reconcilers[1].step()

    def _enqueue(self, delivery: Delivery, on_stored: OnStored) -> None:
        """What comes in one turn of the event loop shares one write, and one round trip to each server."""
        self._unwritten.append((Append(delivery, encode(delivery)), on_stored))
        if len(self._unwritten) == 1:
            self._loop.call_soon(self._write)

    def _write(self) -> None:
        batch, on_spooled, is_urgent = self._unwritten, self._on_spooled, self._is_urgent
        self._unwritten, self._on_spooled, self._is_urgent = [], [], False
        try:
            self.spool.write([append for append, _ in batch])
        except OSError as error:
            for _, on_stored in batch:
                if on_stored is not _ignore:
                    self._refuse(on_stored, f"the spool cannot be written: {error.strerror or error}")
            # The disk has filled since the requests of these replies were written.
            batch = [(Append(each.delivery, each.data), to) for each, to in batch if to is _ignore]
        self._append(batch, linger=not is_urgent)
        for send in on_spooled:
            try:
                send()
            except Exception:  # the other replies must still be sent
                log.exception("a reply could not be sent")

    def _append(self, batch: Batch, linger: bool = False) -> None:
        if self._no_appends:
            self._fall_back(batch, self._no_appends)
            return
        by_partition: dict[int, Batch] = defaultdict(list)
        for each in batch:
            by_partition[keys.partition_of(each[0].delivery.message.publisher)].append(each)
        by_batcher: dict[AppendBatcher, dict[int, Batch]] = defaultdict(dict)
        for partition, own in by_partition.items():
            by_batcher[self._batchers[partition]][partition] = own
        for batcher, batches in by_batcher.items():
            batcher.submit(batches, linger)

    def _fall_back(self, batch: Batch, cause: object) -> None:
        self._warn("answering from memory and spooling: %s", cause)
        for _, on_stored in batch:
            try:
                on_stored(True, None)
            except Exception:  # the rest of the batch must still be answered
                log.exception("a spooled message could not be answered")

    def _refuse(self, on_stored: OnStored, reason: str) -> None:
        self._warn("refusing messages: %s", reason)
        self.refusal = reason
        self.shed += 1
        on_stored(False, None)

    def _warn(self, text: str, cause: object) -> None:
        if time.monotonic() >= self._warn_at.get(text, 0):
            self._warn_at[text] = time.monotonic() + _WARN_SECONDS
            log.warning(text, cause)


def _ignore(_is_stored: bool, _known: ReaderContext | None) -> None:
    pass
