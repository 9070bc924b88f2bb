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
from readnext.storage import appending, keys
from readnext.storage.appending import Outcome, Pipe
from readnext.storage.connect import AsyncRedis
from readnext.storage.streams import Delivery, Known

MAX_CLOCK_LEAD = 5 * SECOND
_DRAIN_BATCH = 200

OnStored = Callable[[bool, Known | None], None]
"""Told whether the delivery is safe and, for a request that reached Redis in time, what Redis knows."""

_Round = dict[int, list[tuple[Delivery, OnStored]]]


def now() -> int:
    return time.time_ns() // 1_000_000


class Intake:
    """Deliveries that come while one round is with Redis make up the next, so batches grow with the load."""

    def __init__(self, redis: AsyncRedis, spool: Spool, deadline: int) -> None:
        self.spool = spool
        self._redis, self._deadline = redis, deadline
        self._loop = asyncio.get_running_loop()
        self._pipe: Pipe | None = None
        self._waiting: _Round = defaultdict(list)
        self._sent: _Round = {}
        self._waiting_since = self._due = 0
        self._is_watching = False

    def submit(self, delivery: Delivery, on_stored: OnStored) -> None:
        message = delivery.message
        message.timed = message.time > 0
        message.time = min(message.time, delivery.received + MAX_CLOCK_LEAD)
        if not self._waiting:
            self._waiting_since = delivery.received
        self._waiting[keys.partition_of(message.publisher)].append((delivery, on_stored))
        if not self._sent:
            self._send()

    def record(self, delivery: Delivery) -> None:
        """Keeps one of our own replies without a second wait on Redis: it goes by way of the spool."""
        try:
            self.spool.add((delivery,))
        except OSError:
            self._loop.call_soon(self.submit, delivery, lambda *_: None)

    async def connect(self) -> None:
        if self._pipe is None or not (self._pipe.is_open or self._sent):
            async with asyncio.timeout(2):
                self._pipe = await Pipe.open(self._redis)

    async def drain(self) -> None:
        """Reconnects if need be, and moves the spool into the streams. Raises if Redis does not take it."""
        await self.connect()
        self.spool.seal()
        with closing(self.spool.take()) as files:
            for deliveries in files:
                by_partition = defaultdict(list)
                for delivery in deliveries:
                    by_partition[keys.partition_of(delivery.message.publisher)].append(delivery)
                for partition, batch in by_partition.items():
                    for start in range(0, len(batch), _DRAIN_BATCH):
                        async with asyncio.timeout(2):
                            await appending.append(
                                self._redis, partition, batch[start : start + _DRAIN_BATCH]
                            )

    def _send(self) -> None:
        waiting, self._waiting = self._waiting, defaultdict(list)
        if self._pipe is None or not self._pipe.is_open:
            for batch in waiting.values():
                self._divert(batch)
            return
        self._sent = waiting
        # Time that this process spent stalled is no fault of Redis: leave it a fair chance.
        self._due = max(self._waiting_since + self._deadline, now() + self._deadline // 2)
        self._pipe.send(
            {at: [delivery for delivery, _ in batch] for at, batch in waiting.items()}, self._on_done
        )
        if not self._is_watching:
            self._watch()

    def _on_done(self, outcomes: list[Outcome]) -> None:
        sent, self._sent = self._sent, {}
        fault = next((outcome for outcome in outcomes if isinstance(outcome, Exception)), None)
        if fault and self._pipe:
            log.warning("answering from memory and spooling: Redis failed: %s", fault)
            self._pipe.close(fault)
        if self._waiting:
            self._send()
        for batch, outcome in zip(sent.values(), outcomes, strict=True):
            if isinstance(outcome, Exception):
                self._divert(batch)
                continue
            known = iter(outcome)
            for delivery, on_stored in batch:
                on_stored(True, next(known) if type(delivery.message) is Request else None)

    def _watch(self, has_looked: bool = False) -> None:
        """One timer serves many rounds. It looks twice, so that an answer already here is read first."""
        self._is_watching = bool(self._sent)
        if not self._sent or self._pipe is None:
            return
        left = self._due - now()
        if left > 0 or not has_looked:
            self._loop.call_later(max(min(left, self._deadline / 2), 1) / SECOND, self._watch, left <= 0)
        else:
            self._is_watching = False
            self._pipe.close(TimeoutError("no answer by the deadline"))

    def _divert(self, batch: list[tuple[Delivery, OnStored]]) -> None:
        try:
            self.spool.add(delivery for delivery, _ in batch)
            is_safe = True
        except OSError:
            is_safe = False
        for _, on_stored in batch:
            on_stored(is_safe, None)
