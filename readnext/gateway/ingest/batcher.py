"""Batches the deliveries for one Redis server, with one round trip in flight at a time."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Mapping

from readnext.durations import SECOND
from readnext.feed.messages import Request
from readnext.process import log
from readnext.storage.redis.streams import ReaderContext
from readnext.storage.redis.streams.append_connection import AppendConnection, Outcome
from readnext.storage.redis.streams.appending import Append

OnStored = Callable[[bool, ReaderContext | None], None]
"""Told whether the delivery is stored and, for a request that reached Redis in time, what Redis knows."""

_GIVE_UP_SECONDS = 1
_LINGER_SECONDS = 0.003
_LATE = "Redis did not answer by the deadline"

Batch = list[tuple[Append, OnStored]]


def now() -> int:
    return time.time_ns() // 1_000_000


class AppendBatcher:
    """Deliveries that come during one round trip make up the next, so batches grow with the load.

    All go to `fall_back` while a round trip is past its deadline, and from the first fault on.
    """

    def __init__(
        self, connection: AppendConnection | None, deadline: int, fall_back: Callable[[Batch, object], None]
    ) -> None:
        self._connection, self._deadline, self._fall_back = connection, deadline, fall_back
        self._loop = asyncio.get_running_loop()
        self._waiting: dict[int, Batch] = defaultdict(list)
        self._in_flight: dict[int, Batch] = {}
        self._waiting_since = self._due = 0
        self._has_deadline_timer = False
        self._overdue: asyncio.TimerHandle | None = None
        self._linger_timer: asyncio.TimerHandle | None = None
        self._is_urgent = False

    @property
    def is_open(self) -> bool:
        return self._connection is not None and self._connection.is_open

    def submit(self, batches: Mapping[int, Batch], linger: bool = False) -> None:
        """By partition. With `linger` they wait a few milliseconds, unless others without come first."""
        for partition, batch in batches.items():
            if not self._waiting:
                self._waiting_since = batch[0][0].delivery.received
            self._waiting[partition] += batch
        self._is_urgent |= not linger
        if not self._in_flight:
            self._send_soon()

    def close(self, reason: Exception) -> None:
        if self._connection:
            self._connection.close(reason)

    def _send_soon(self) -> None:
        if self._is_urgent:
            self._send()
        elif not self._linger_timer:
            self._linger_timer = self._loop.call_later(_LINGER_SECONDS, self._send)

    def _send(self) -> None:
        if self._linger_timer:
            self._linger_timer.cancel()
        self._linger_timer, self._is_urgent = None, False
        waiting, self._waiting = self._waiting, defaultdict(list)
        if self._overdue or self._connection is None or not self._connection.is_open:
            for batch in waiting.values():
                self._fall_back(batch, _LATE if self._overdue else "there is no connection")
            return
        self._in_flight = waiting
        # Time that this process spent stalled is no fault of Redis: leave it a fair chance.
        self._due = max(self._waiting_since + self._deadline, now() + self._deadline // 2)
        batches = {at: [append for append, _ in batch] for at, batch in waiting.items()}
        try:
            self._connection.send(batches, self._on_done)
        except Exception as error:  # closing hands the batches to `fall_back`
            self.close(error)
        if not self._has_deadline_timer:
            self._check_deadline()

    def _on_done(self, outcomes: list[Outcome]) -> None:
        sent, self._in_flight = self._in_flight, {}
        if fault := next((outcome for outcome in outcomes if isinstance(outcome, Exception)), None):
            self.close(fault)
        if self._overdue:  # the batches have been answered already
            self._overdue.cancel()
            self._overdue = None
            return
        if self._waiting:
            self._send_soon()
        for batch, outcome in zip(sent.values(), outcomes, strict=True):
            if isinstance(outcome, Exception):
                self._fall_back(batch, outcome)
                continue
            contexts = iter(outcome)
            for append, on_stored in batch:
                try:
                    on_stored(True, next(contexts) if type(append.delivery.message) is Request else None)
                except Exception:  # the rest of the batch must still be answered
                    log.exception("a stored message could not be answered")

    def _check_deadline(self, is_recheck: bool = False) -> None:
        """One timer serves all round trips. It checks twice, so that an answer already here is read."""
        self._has_deadline_timer = bool(self._in_flight)
        if not self._in_flight:
            return
        left = self._due - now()
        if left > 0 or not is_recheck:
            self._loop.call_later(
                max(min(left, self._deadline / 2), 1) / SECOND, self._check_deadline, left <= 0
            )
        else:
            self._has_deadline_timer = False
            # The connection is kept a little longer, since reconnecting would add to an overload.
            self._overdue = self._loop.call_later(_GIVE_UP_SECONDS, self.close, TimeoutError(_LATE))
            sent, self._in_flight = self._in_flight, {}
            for batch in sent.values():
                self._fall_back(batch, _LATE)
            self._send()
