"""Makes deliveries safe: in a stream by the deadline, or else in the spool."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing

from readnext.durations import SECOND
from readnext.feed.messages import Request
from readnext.gateway.spool import Spool
from readnext.process import log
from readnext.storage import keys
from readnext.storage.connect import OUTAGES, AsyncRedis
from readnext.storage.streams import Appender, Delivery, Known

MAX_CLOCK_LEAD = 5 * SECOND
_DRAIN_BATCH = 200

OnStored = Callable[[bool, Known | None], None]
"""Told whether the delivery is safe and, for a request that reached Redis in time, what Redis knows."""


def now() -> int:
    return time.time_ns() // 1_000_000


class Intake:
    def __init__(self, redis: AsyncRedis, spool: Spool, deadline: int) -> None:
        self.spool = spool
        self._appender = Appender(redis)
        self._deadline = deadline
        self._queues: list[list[tuple[Delivery, OnStored]]] = [[] for _ in range(keys.PARTITIONS)]
        self._senders: dict[int, asyncio.Task[None]] = {}
        self._unreachable: set[int] = set()

    def submit(self, delivery: Delivery, on_stored: OnStored) -> None:
        """Deliveries that come while a batch is under way make up the next one."""
        message = delivery.message
        message.timed = message.time > 0
        message.time = min(message.time, delivery.received + MAX_CLOCK_LEAD)
        partition = keys.partition_of(message.publisher)
        if partition in self._unreachable:
            self._divert([(delivery, on_stored)])
            return
        self._queues[partition].append((delivery, on_stored))
        if partition not in self._senders:
            self._senders[partition] = asyncio.create_task(self._send(partition))

    def record(self, delivery: Delivery) -> None:
        """Keeps one of our own replies without a second wait on Redis: it goes by way of the spool."""
        try:
            self.spool.add((delivery,))
        except OSError:
            self.submit(delivery, lambda *_: None)

    async def drain(self) -> None:
        """Moves the spool into the streams. Raises if Redis does not take it all."""
        self.spool.seal()
        with closing(self.spool.take()) as files:
            for deliveries in files:
                by_partition = defaultdict(list)
                for delivery in deliveries:
                    by_partition[keys.partition_of(delivery.message.publisher)].append(delivery)
                for partition, batch in by_partition.items():
                    for start in range(0, len(batch), _DRAIN_BATCH):
                        async with asyncio.timeout(2):
                            await self._appender.append(partition, batch[start : start + _DRAIN_BATCH])
                    self._unreachable.discard(partition)
        for partition in list(self._unreachable):
            async with asyncio.timeout(2):
                await self._appender.append(partition, [])
            self._unreachable.discard(partition)

    async def _send(self, partition: int) -> None:
        try:
            while batch := self._queues[partition]:
                self._queues[partition] = []
                deliveries = [delivery for delivery, _ in batch]
                # Time that this process spent stalled is no fault of Redis: leave it a fair chance.
                patience = max(deliveries[0].received + self._deadline - now(), self._deadline / 2)
                try:
                    async with asyncio.timeout(patience / SECOND):
                        known = iter(await self._appender.append(partition, deliveries))
                except OUTAGES as error:
                    if not self._unreachable:
                        log.warning("answering from memory, as Redis failed: %s", str(error) or "too slow")
                    self._unreachable.add(partition)
                    batch, self._queues[partition] = batch + self._queues[partition], []
                    self._divert(batch)
                else:
                    for delivery, on_stored in batch:
                        on_stored(True, next(known) if type(delivery.message) is Request else None)
        finally:
            del self._senders[partition]

    def _divert(self, batch: list[tuple[Delivery, OnStored]]) -> None:
        try:
            self.spool.add(delivery for delivery, _ in batch)
            is_safe = True
        except OSError:
            is_safe = False
        for _, on_stored in batch:
            on_stored(is_safe, None)
