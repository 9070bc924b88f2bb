"""How workers share out the work with no leader: each makes the same plan, and leases make it safe."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping
from functools import partial

from readnext.storage.redis import shards
from readnext.storage.redis.leases import Lease, WorkUnit, holder_of
from readnext.storage.redis.service_registry import BEAT_SECONDS, ServiceInstance
from readnext.storage.stores import Stores

_SETTLE_SECONDS = 1
_DRAIN_SECONDS = 30

Offers = Mapping[str, Mapping[str, Collection[int]]]
"""By worker, the jobs that it would run, and on which partitions."""


def plan(offers: Offers, holders: Mapping[WorkUnit, str], may_move: bool = True) -> dict[WorkUnit, str]:
    """Spreads each job's partitions, and each partition's jobs. Work moves only if that evens things out."""
    candidates = defaultdict(list)
    for worker in sorted(offers):
        for name, partitions in offers[worker].items():
            for partition in partitions:
                candidates[WorkUnit(name, partition)].append(worker)
    loads: dict[str, Counter[str | int | None]] = defaultdict(Counter)
    owners = {unit: worker for unit, worker in holders.items() if worker in candidates.get(unit, ())}
    for unit, worker in owners.items():
        loads[worker].update((*unit, None))

    def place(unit: WorkUnit) -> bool:
        if (former := owners.get(unit)) is not None:
            loads[former].subtract((*unit, None))
        costs = {w: loads[w][unit.name] + loads[w][unit.partition] + loads[w][None] for w in candidates[unit]}
        owners[unit] = min(costs, key=lambda worker: (costs[worker], worker != former))
        loads[owners[unit]].update((*unit, None))
        return owners[unit] != former

    # Each move lowers the sum of the squared loads, so this ends.
    units = sorted(candidates.keys() - (() if may_move else owners), key=lambda unit: (unit in owners, unit))
    while sum(map(place, units)):
        pass
    return owners


class PartitionAssignor:
    """One worker's heartbeat and leases."""

    def __init__(self, stores: Stores, member: ServiceInstance) -> None:
        self.held: dict[WorkUnit, Lease] = {}
        """Replaced and never changed, so that any thread may read it."""
        self.changed_at = time.monotonic()
        """When the work on offer, or who holds it, last changed."""
        self._registry, self._leases, self._member = stores.registry, stores.leases, member
        self._redis = stores.redis
        self._reachable: Collection[int] = shards.ALL
        self._heartbeat_at: float | None = None
        self._rebalance_after = 0.0
        self._planned: tuple[Offers, dict[WorkUnit, str], dict[WorkUnit, str]] = {}, {}, {}
        self._reassigned_at: dict[WorkUnit, float] = {}

    def partitions(self, name: str) -> list[int]:
        return [unit.partition for unit, lease in self.held.items() if unit.name == name and lease.is_held]

    def step(self, offers: dict[str, list[int]], reachable: Collection[int] = shards.ALL) -> None:
        """The jobs of a partition that is not reachable keep their leases, and wait as in any outage."""
        began, me = time.monotonic(), self._member
        has_returned, self._reachable = not {*reachable} <= {*self._reachable}, reachable
        for unit, lease in self.held.items():
            if unit.partition not in reachable:
                lease.valid_until = 0
        offers = self._within_reach(offers)
        others = {
            m.name: self._within_reach(m.offers) for m in self._registry.members() if m.role == "worker"
        }
        was_missed = others.pop(me.name, None) is None or has_returned
        if self._heartbeat_at is not None and (was_missed or began - self._heartbeat_at > 3 * BEAT_SECONDS):
            # After an outage or a wipe, the others only seem to have gone.
            self._rebalance_after = began + _SETTLE_SECONDS
        if was_missed or offers != me.offers or began - (self._heartbeat_at or 0) >= BEAT_SECONDS:
            me.offers = offers
            self.beat()
        tokens = shards.gather(self._redis, partial(self._leases.tokens, self._registry.now()), reachable)
        for unit, lease in self.held.items():
            lease.is_lost |= tokens.get(unit) not in (None, lease.token)
        self.held = {unit: lease for unit, lease in self.held.items() if not lease.is_lost}
        if began >= self._rebalance_after:
            holders = {unit: holder_of(token) for unit, token in tokens.items() if token}
            self._rebalance(self._plan(others | {me.name: offers}, holders), holders, began)

    def beat(self) -> None:
        self._by_shard(self._leases.renew, [lease for lease in self.held.values() if not lease.is_lost])
        self._registry.beat(self._member)
        self._heartbeat_at = time.monotonic()

    def leave(self) -> None:
        self._registry.leave(self._member)
        self._by_shard(self._leases.release, list(self.held.values()))

    def _within_reach(self, offers: dict[str, list[int]]) -> dict[str, list[int]]:
        return {name: [at for at in own if at in self._reachable] for name, own in offers.items()}

    def _by_shard(self, action: Callable[[list[Lease]], None], leases: list[Lease]) -> None:
        shards.gather(
            self._redis,
            lambda own: action([lease for lease in leases if lease.unit.partition in own]),
            {lease.unit.partition for lease in leases} & {*self._reachable},
        )

    def _plan(self, offers: Offers, holders: dict[WorkUnit, str]) -> dict[WorkUnit, str]:
        if (offers, holders) != self._planned[:2]:
            # A move pauses a job, so a lost shard must not cause any.
            self._planned = offers, holders, plan(offers, holders, len(self._reachable) == len(shards.ALL))
            self.changed_at = time.monotonic()
        return self._planned[2]

    def _rebalance(self, owners: dict[WorkUnit, str], holders: dict[WorkUnit, str], now: float) -> None:
        me = self._member.name
        # Only what has been another's for a while is given up: plans differ for a moment at each change.
        others = (u for u in self.held if owners.get(u) != me and u.partition in self._reachable)
        self._reassigned_at = {unit: self._reassigned_at.get(unit, now) for unit in others}
        for unit, since in self._reassigned_at.items():
            if now - since >= _SETTLE_SECONDS and self.held[unit].revoked_at is None:
                self.held[unit].revoked_at = now
        self._by_shard(
            self._leases.release,
            [
                lease
                for lease in self.held.values()
                if lease.revoked_at and (lease.is_drained or now - lease.revoked_at > _DRAIN_SECONDS)
            ],
        )
        free = [u for u, owner in owners.items() if owner == me and u not in holders and u not in self.held]
        taken = shards.gather(
            self._redis,
            lambda own: dict.fromkeys(self._leases.take([u for u in free if u.partition in own], me)),
            {unit.partition for unit in free},
        )
        self.held = {lease.unit: lease for lease in (*self.held.values(), *taken) if not lease.is_lost}
