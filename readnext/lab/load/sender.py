"""Sends messages over many connections, on a schedule or as fast as they are answered."""

import select
import time
from array import array
from collections import Counter, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from readnext.errors import UserError
from readnext.lab.load.connection import PATIENCE_SECONDS, Answer, Connection


class Outgoing(NamedTuple):
    content: bytes
    due: float | None = None
    """Seconds from the start. Latency then counts from this moment, however late the sending."""
    ordering_key: str | None = None
    """Messages with one key are sent in order, each after the answer to the one before."""
    tag: Any = None


@dataclass
class SendStats:
    seconds: float = 0
    latencies: "array[float]" = field(default_factory=lambda: array("f"))
    failures: Counter[str] = field(default_factory=Counter)

    @property
    def sent(self) -> int:
        return len(self.latencies)

    @property
    def accepted(self) -> int:
        return self.sent - self.failures.total()

    def milliseconds(self, percentile: float) -> float:
        return float(np.percentile(self.latencies, percentile)) * 1000 if self.sent else 0.0


OnAnswer = Callable[[Outgoing, Answer, float], None]
"""Told the message, its answer and the seconds between them."""


def send(
    url: str,
    messages: Iterable[Outgoing],
    connections: int = 32,
    on_answer: OnAnswer | None = None,
    connect: Callable[[str], Connection] = Connection,
) -> SendStats:
    pool = [connect(url) for _ in range(connections)]
    try:
        # An empty POST is the platform's own first contact.
        if (greeting := pool[-1].post(b"")).status in (0, 401, 403, 404):
            raise UserError(f"the feed is not open: {greeting.body[:200].decode(errors='replace').strip()}")
        return _Run(pool, on_answer).send_all(messages)
    finally:
        for connection in pool:
            connection.close()


class _Run:
    """On bare select(), whose timeouts are exact: epoll's whole milliseconds would count as latency."""

    def __init__(self, pool: list[Connection], on_answer: OnAnswer | None) -> None:
        self._idle = list(pool)
        self._busy: dict[int, tuple[Connection, Outgoing, float, float]] = {}
        """By descriptor, or select() would ask every connection for its own each time."""
        self._queues: dict[str, deque[Outgoing]] = {}
        self._room = len(pool)
        """How many more messages may be under way or queued behind their key."""
        self._on_answer = on_answer
        self._stats = SendStats()
        self._began = time.perf_counter()

    def send_all(self, messages: Iterable[Outgoing]) -> SendStats:
        for message in messages:
            while not self._room:
                self._collect(1)
            if message.due is not None:
                while (wait := self._began + message.due - time.perf_counter()) > 0:
                    self._collect(wait)
            self._room -= 1
            if message.ordering_key in self._queues:
                self._queues[message.ordering_key].append(message)
                continue
            if message.ordering_key is not None:
                self._queues[message.ordering_key] = deque()
            self._start(message)
        while self._busy:
            self._collect(1)
        self._stats.seconds = time.perf_counter() - self._began
        return self._stats

    def _start(self, message: Outgoing) -> None:
        connection, now = self._idle.pop(), time.perf_counter()
        since = now if message.due is None else self._began + message.due
        if failure := connection.send(message.content):
            self._finish(connection, message, since, failure)
        else:
            self._busy[connection.fileno()] = connection, message, since, now

    def _collect(self, seconds: float) -> None:
        for ready in select.select(list(self._busy), [], [], seconds)[0]:
            if answer := self._busy[ready][0].receive():
                self._finish(*self._busy.pop(ready)[:3], answer)
        for oldest, (connection, _, _, sent) in self._busy.items():
            if time.perf_counter() - sent > PATIENCE_SECONDS:
                self._finish(
                    *self._busy.pop(oldest)[:3], connection.fail(f"no answer in {PATIENCE_SECONDS} s")
                )
            break

    def _finish(self, connection: Connection, message: Outgoing, since: float, answer: Answer) -> None:
        self._stats.latencies.append(latency := time.perf_counter() - since)
        self._idle.append(connection)
        self._room += 1
        if not 200 <= answer.status < 300:
            failures = self._stats.failures
            reason = f"{answer.status or ''} {answer.body[:120].decode(errors='replace')}".strip()
            failures[reason if reason in failures or len(failures) < 20 else "other reasons"] += 1
        if self._on_answer:
            self._on_answer(message, answer, latency)
        if message.ordering_key is not None:
            if self._queues[message.ordering_key]:
                self._start(self._queues[message.ordering_key].popleft())
            else:
                del self._queues[message.ordering_key]
