"""The deliveries bound for one Redis server, in rounds."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable

from readnext.durations import SECOND
from readnext.feed.messages import Request
from readnext.process import log
from readnext.storage.redis.streams import Delivery, ReaderContext
from readnext.storage.redis.streams.appending import AppendConnection, Outcome

OnStored = Callable[[bool, ReaderContext | None], None]
"""Told whether the delivery is safe and, for a request that reached Redis in time, what Redis knows."""

_GIVE_UP_SECONDS = 1
_GATHER_SECONDS = 0.003
_LATE = "Redis did not answer by the deadline"

Batch = list[tuple[Delivery, OnStored]]


def now() -> int:
    return time.time_ns() // 1_000_000


class AppendBatcher:
    """Deliveries that come while one round is with Redis make up the next, so batches grow with the load.

    A lane diverts everything while a round is past its deadline, and from its first fault on.
    """

    def __init__(
        self, pipe: AppendConnection | None, deadline: int, divert: Callable[[Batch, object], None]
    ) -> None:
        self._pipe, self._deadline, self._divert = pipe, deadline, divert
        self._loop = asyncio.get_running_loop()
        self._waiting: dict[int, Batch] = defaultdict(list)
        self._sent: dict[int, Batch] = {}
        self._waiting_since = self._due = 0
        self._is_watching = False
        self._overdue: asyncio.TimerHandle | None = None
        self._gathering: asyncio.TimerHandle | None = None
        self._is_urgent = False

    @property
    def is_open(self) -> bool:
        return self._pipe is not None and self._pipe.is_open

    def submit(self, partition: int, delivery: Delivery, on_stored: OnStored, can_wait: bool = False) -> None:
        """One that can wait does so for a few milliseconds, unless an urgent one takes it along."""
        if not self._waiting:
            self._waiting_since = delivery.received
        self._waiting[partition].append((delivery, on_stored))
        self._is_urgent |= not can_wait
        if not self._sent:
            self._send_soon()

    def close(self, reason: Exception) -> None:
        if self._pipe:
            self._pipe.close(reason)

    def _send_soon(self) -> None:
        if self._is_urgent:
            self._send()
        elif not self._gathering:
            self._gathering = self._loop.call_later(_GATHER_SECONDS, self._send)

    def _send(self) -> None:
        if self._gathering:
            self._gathering.cancel()
        self._gathering, self._is_urgent = None, False
        waiting, self._waiting = self._waiting, defaultdict(list)
        if self._overdue or self._pipe is None or not self._pipe.is_open:
            for batch in waiting.values():
                self._divert(batch, _LATE if self._overdue else "there is no connection")
            return
        self._sent = waiting
        # Time that this process spent stalled is no fault of Redis: leave it a fair chance.
        self._due = max(self._waiting_since + self._deadline, now() + self._deadline // 2)
        batches = {at: [delivery for delivery, _ in batch] for at, batch in waiting.items()}
        try:
            self._pipe.send(batches, self._on_done)
        except Exception as error:  # closing diverts the round
            self.close(error)
        if not self._is_watching:
            self._watch()

    def _on_done(self, outcomes: list[Outcome]) -> None:
        sent, self._sent = self._sent, {}
        if fault := next((outcome for outcome in outcomes if isinstance(outcome, Exception)), None):
            self.close(fault)
        if self._overdue:  # the round is in the spool already
            self._overdue.cancel()
            self._overdue = None
            return
        if self._waiting:
            self._send_soon()
        for batch, outcome in zip(sent.values(), outcomes, strict=True):
            if isinstance(outcome, Exception):
                self._divert(batch, outcome)
                continue
            known = iter(outcome)
            for delivery, on_stored in batch:
                try:
                    on_stored(True, next(known) if type(delivery.message) is Request else None)
                except Exception:  # the rest of the round must still be answered
                    log.exception("a stored message could not be answered")

    def _watch(self, has_looked: bool = False) -> None:
        """One timer serves many rounds. It looks twice, so that an answer already here is read first."""
        self._is_watching = bool(self._sent)
        if not self._sent:
            return
        left = self._due - now()
        if left > 0 or not has_looked:
            self._loop.call_later(max(min(left, self._deadline / 2), 1) / SECOND, self._watch, left <= 0)
        else:
            self._is_watching = False
            # The pipe is kept a little longer, since reconnecting would add to an overload.
            self._overdue = self._loop.call_later(_GIVE_UP_SECONDS, self.close, TimeoutError(_LATE))
            sent, self._sent = self._sent, {}
            for batch in sent.values():
                self._divert(batch, _LATE)
            self._send()
