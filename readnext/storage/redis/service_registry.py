"""The running processes, by their heartbeats. NGINX finds the gateways here."""

import os
import socket
import time
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import Struct, field

from readnext.durations import MINUTE, SECOND
from readnext.storage.connect import Redis
from readnext.storage.redis import keys, scripts, shards

BEAT_SECONDS = 1
LIFETIME = 5 * SECOND
"""Of a heartbeat, and of a lease."""

# Even when Redis is full, since only a registered worker can free it.
_HEARTBEAT = scripts.prepare("#!lua flags=allow-oom\nredis.call('HSET', KEYS[1], ARGV[1], ARGV[2])")


class ServiceInstance(Struct):
    role: str
    duties: list[str]
    """A gateway's pools, or a worker's kinds of work."""
    address: str = ""
    host: str = field(default_factory=socket.gethostname)
    pid: int = field(default_factory=os.getpid)
    seen: int = 0
    figures: dict[str, int] = {}
    offers: dict[str, list[int]] = {}
    """The jobs that a worker's duties and settings call for, each with its partitions."""
    skew: int = 0
    """How far its clock is ahead of Redis's."""
    proxy: str | None = None
    """Where a gateway finds a proxy that hides the readers' addresses."""

    @property
    def name(self) -> str:
        return self.address or f"{self.host}:{self.pid}"


def proxy_warning(members: Iterable[ServiceInstance]) -> str | None:
    proxies = sorted({member.proxy for member in members if member.proxy})
    if not proxies:
        return None
    return (
        f"Readers come through a proxy at {' or '.join(proxies)} that trusted_proxies does not name. "
        "They all count as one address: they share one rate limit, and most of their traffic is set aside."
    )


class ServiceRegistry:
    """Each shard has a copy, and a process's latest heartbeat in any of them counts."""

    def __init__(
        self, redis: Redis, key_of: Callable[[keys.PartitionKeys], str] = attrgetter("registry")
    ) -> None:
        self._redis, self._key_of = redis, key_of

    def beat(self, member: ServiceInstance) -> None:
        member.seen = self.now()
        member.skew = time.time_ns() // 1_000_000 - member.seen
        encoded = msgspec.json.encode(member)
        self._on_each(lambda key: self._redis.eval(_HEARTBEAT, 1, key, member.name, encoded))

    def leave(self, member: ServiceInstance) -> None:
        self._on_each(lambda key: self._redis.hdel(key, member.name))

    def is_listed(self, member: ServiceInstance) -> bool:
        """A process that was killed still is, for a minute."""
        return all(self._on_each(lambda key: self._redis.hexists(key, member.name)))

    def members(self) -> list[ServiceInstance]:
        return self.live_and_silent()[0]

    def live_and_silent(self) -> tuple[list[ServiceInstance], list[ServiceInstance]]:
        """The silent have been killed or stalled in the last minute."""
        stored = {value for values in self._on_each(self._redis.hvals) for value in values}
        beats = [msgspec.json.decode(value, type=ServiceInstance) for value in stored]
        now = self.now()  # a heartbeat from the future came before the clock was put back
        members = {m.name: m for m in sorted(beats, key=lambda m: -abs(now - m.seen))}.values()
        live, silent = list[ServiceInstance](), list[ServiceInstance]()
        for member in sorted(members, key=lambda m: (m.role, m.name)):
            if (age := abs(now - member.seen)) > LIFETIME + MINUTE:
                self.leave(member)
            else:
                (live if age <= LIFETIME else silent).append(member)
        return live, silent

    def confirmed_members(self) -> list[ServiceInstance]:
        """Those whose heartbeat comes next, if any does. A killed process stays listed for some seconds."""
        listed, give_up = self.members(), time.monotonic() + LIFETIME / SECOND
        while (members := self.members()) and time.monotonic() < give_up:
            if confirmed := [member for member in members if member not in listed]:
                return confirmed
            time.sleep(0.1)
        return []

    def now(self) -> int:
        """Redis's clock, which every host shares."""
        seconds, microseconds = self._redis.time()
        return seconds * SECOND + microseconds // 1000

    def _on_each(self, command: Callable[[str], Any]) -> list[Any]:
        return shards.on_each(self._redis, lambda names: command(self._key_of(names)))
