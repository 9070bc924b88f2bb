"""Sends messages over many connections, on a schedule or as fast as they are answered."""

import asyncio
import time
from array import array
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from readnext.errors import UserError
from readnext.lab.client import Answer, Connection


class Outgoing(NamedTuple):
    content: bytes
    due: float | None = None
    """Seconds from the start. Latency then counts from this moment, however late the sending."""
    lane: str | None = None
    """Messages of one lane are sent in order, each after the answer to the one before."""
    tag: Any = None


@dataclass
class Tally:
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


async def send(
    url: str,
    messages: Iterable[Outgoing],
    connections: int = 32,
    on_answer: Callable[[Outgoing, Answer, float], None] | None = None,
) -> Tally:
    tally = Tally()
    pool = [Connection(url) for _ in range(connections)]
    idle: asyncio.LifoQueue[Connection] = asyncio.LifoQueue()
    lanes: dict[str | None, asyncio.Task[None]] = {}

    async def deliver(message: Outgoing, connection: Connection, after: "asyncio.Task[None] | None") -> None:
        if after:
            await after
        since = time.perf_counter() if message.due is None else began + message.due
        answer = await connection.post(message.content)
        tally.latencies.append(latency := time.perf_counter() - since)
        idle.put_nowait(connection)
        if lanes.get(message.lane) is asyncio.current_task():
            del lanes[message.lane]
        if not 200 <= answer.status < 300:
            reason = f"{answer.status or ''} {answer.body[:120].decode(errors='replace')}".strip()
            tally.failures[reason if reason in tally.failures or len(tally.failures) < 20 else "others"] += 1
        if on_answer:
            on_answer(message, answer, latency)

    try:
        # An empty POST is the platform's own first contact.
        if (greeting := await pool[0].post(b"")).status in (0, 401, 403, 404):
            raise UserError(f"the feed is not open: {greeting.body[:200].decode(errors='replace').strip()}")
        for connection in pool:
            idle.put_nowait(connection)
        began = time.perf_counter()
        async with asyncio.TaskGroup() as under_way:
            for message in messages:
                if message.due is not None:
                    await asyncio.sleep(began + message.due - time.perf_counter())
                task = under_way.create_task(deliver(message, await idle.get(), lanes.get(message.lane)))
                if message.lane is not None:
                    lanes[message.lane] = task
                if message.due is not None:
                    await asyncio.sleep(0)  # on its way before the next one is prepared
        tally.seconds = time.perf_counter() - began
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    finally:
        for connection in pool:
            connection.close()
        await asyncio.sleep(0)
    return tally
