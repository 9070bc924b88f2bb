"""The running processes, by their heartbeats. NGINX finds the gateways here."""

import os
import socket
from typing import Any

import msgspec
from msgspec import Struct, field

from readnext.durations import SECOND
from readnext.storage import keys
from readnext.storage.connect import Redis

BEAT_SECONDS = 1
_LIFETIME = 5 * SECOND


class Member(Struct):
    role: str
    duties: list[str]
    """A gateway's pools, or a worker's kinds of work."""
    address: str = ""
    host: str = field(default_factory=socket.gethostname)
    pid: int = field(default_factory=os.getpid)
    seen: int = 0
    figures: dict[str, int] = {}

    @property
    def name(self) -> str:
        return self.address or f"{self.host}:{self.pid}"


class Roster:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis

    def beat(self, member: Member) -> None:
        member.seen = self.now()
        self._redis.hset(keys.ROSTER, member.name, msgspec.json.encode(member))

    def leave(self, member: Member) -> None:
        self._redis.hdel(keys.ROSTER, member.name)

    def members(self) -> list[Member]:
        stored: Any = self._redis.hvals(keys.ROSTER)
        members = [msgspec.json.decode(value, type=Member) for value in stored]
        cutoff = self.now() - _LIFETIME
        for member in members:
            if member.seen < cutoff:
                self.leave(member)
        return sorted((m for m in members if m.seen >= cutoff), key=lambda m: (m.role, m.name))

    def now(self) -> int:
        """Redis's clock, which every host shares."""
        seconds, microseconds = self._redis.time()
        return seconds * SECOND + microseconds // 1000
