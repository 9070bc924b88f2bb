"""Expiring leases, by which workers share out the work: one kind of job on one partition each."""

import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from secrets import token_hex
from threading import Event
from typing import Any, NamedTuple

from readnext.durations import SECOND
from readnext.storage.connect import OUTAGES, Redis
from readnext.storage.redis import keys, scripts, shards
from readnext.storage.redis.service_registry import BEAT_SECONDS, LIFETIME

_SCRIPT = scripts.read("leases")
NOTICE_SECONDS = 1.5


class WorkUnit(NamedTuple):
    name: str
    partition: int


class LeaseLost(Exception):
    """Another has taken the work over."""


@dataclass(eq=False)
class Lease:
    unit: WorkUnit
    token: str
    """The holder's name, and a part that is new each time the lease is taken."""
    valid_until: float = 0
    is_lost: bool = False
    revoked_at: float | None = None
    """When its work was told to stop, for another worker's sake."""
    is_drained: bool = False

    @property
    def is_held(self) -> bool:
        """False in an outage or after a stall, until Redis confirms it."""
        return not self.is_lost and time.monotonic() < self.valid_until


class Leases:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis

    def tokens(self, now: int, partitions: Collection[int] = shards.ALL) -> dict[WorkUnit, str | None]:
        """Every unit leased in the last day, with its token if the lease is still running."""
        with self._redis.pipeline(transaction=False) as pipeline:
            for partition in partitions:
                pipeline.hgetall(keys.OF[partition].leases)
            tables = pipeline.execute()
        found = {}
        for partition, table in zip(partitions, tables, strict=True):
            for name, value in table.items():
                expiry, _, token = value.decode().partition(":")
                is_running = now < int(expiry) <= now + 2 * LIFETIME  # as in the script
                found[WorkUnit(name.decode(), partition)] = token if is_running else None
        return found

    def take(self, units: Iterable[WorkUnit], holder: str, by_force: bool = False) -> list[Lease]:
        """The leases of those units that were free."""
        leases = [Lease(unit, f"{holder}#{token_hex(6)}") for unit in units]
        self._run("seize" if by_force else "take", leases)
        return [lease for lease in leases if not lease.is_lost]

    def renew(self, leases: Sequence[Lease]) -> None:
        """An expired lease is renewed too, unless another has held it since."""
        self._run("renew", leases)

    def release(self, leases: Sequence[Lease]) -> None:
        for lease in leases:
            lease.is_lost = True
        self._run("release", leases)

    @contextmanager
    def suspended(self, units: Iterable[WorkUnit]) -> Iterator[None]:
        """Stops these units' jobs, wherever they run. Afterwards they start again from what is stored."""
        leases = self.take(units, "an operator", by_force=True)
        with self._renewed(leases):
            time.sleep(NOTICE_SECONDS if leases else 0)
            yield
            if not all(lease.is_held for lease in leases):
                raise TimeoutError("the workers could not be kept waiting: run the command again")
        self.release(leases)

    @contextmanager
    def exclusive(self, unit: WorkUnit) -> Iterator[Lease]:
        """Waits until the unit is free, and holds it meanwhile."""
        while not (leases := self.take([unit], "an operator")):
            time.sleep(0.1)
        try:
            with self._renewed(leases):
                yield leases[0]
        finally:
            with suppress(*OUTAGES):
                self.release(leases)

    @contextmanager
    def _renewed(self, leases: Sequence[Lease]) -> Iterator[None]:
        done = Event()

        def keep() -> None:
            while not done.wait(BEAT_SECONDS):
                with suppress(*OUTAGES):
                    self.renew(leases)

        with ThreadPoolExecutor(1) as executor:
            executor.submit(keep)
            try:
                yield
            finally:
                done.set()

    def _run(self, action: str, leases: Sequence[Lease]) -> None:
        if not leases:
            return
        by_partition: dict[int, list[Lease]] = {}
        for lease in leases:
            by_partition.setdefault(lease.unit.partition, []).append(lease)
        valid_until = time.monotonic() + LIFETIME / SECOND
        with self._redis.pipeline(transaction=False) as pipeline:
            for partition, group in by_partition.items():
                pairs = (part for lease in group for part in (lease.unit.name, lease.token))
                pipeline.execute_command(  # type: ignore[no-untyped-call]
                    "EVAL", _SCRIPT, 1, keys.OF[partition].leases, action, LIFETIME, *pairs
                )
            answers: Any = pipeline.execute()
        for group, granted in zip(by_partition.values(), answers, strict=True):
            for lease, is_granted in zip(group, granted, strict=True):
                lease.valid_until = valid_until
                lease.is_lost |= not is_granted


def holder_of(token: str) -> str:
    return token.rpartition("#")[0]
