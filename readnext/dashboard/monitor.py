"""Finds what is wrong with the system, and keeps the history of it whether or not anyone is looking."""

import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

import pymongo

from readnext.dashboard.login import check_health
from readnext.durations import MINUTE, SECOND
from readnext.settings import Settings
from readnext.storage import health
from readnext.storage.connect import OUTAGES
from readnext.storage.mongo.dashboard import Incident, Incidents
from readnext.storage.mongo.disks import WARNING_DAYS
from readnext.storage.redis.service_registry import LIFETIME, ServiceInstance, proxy_warning
from readnext.storage.stores import Stores

CHECK_SECONDS = 2
SLOW_SECONDS = 10
MAX_DEGRADED = 0.01

NO_REDIS, NO_MONGODB = "Redis does not answer", "MongoDB does not answer"
_DEGRADED = f"Over {MAX_DEGRADED:.0%} of the replies are degraded, since Redis is late"
_DUTIES = ("archive", "catalogue", "models", "statistics")
_PASSING = 5 * SECOND  # a new publisher's lists are missing for a moment, and so is much at the start
_AWAITED = 10 * MINUTE  # after this, a process that has not come back is taken to be unwanted
_CHECKS_OF_REPLIES = 5
_MAX_UNSAVED = 1000

Problems = dict[str, Sequence[str]]
"""Each with the publishers that it concerns. None are named if it concerns the whole system."""


def problems_of(found: health.Health | None) -> Problems:
    """Those that one look shows."""
    if found is None:
        return {NO_REDIS: ()}
    running = {name for member in found.members for name in (member.role, *member.duties)}
    general = {
        NO_MONGODB: found.archived is None,
        **dict.fromkeys(found.shard_problems, True),
        "No gateway is running": "gateway" not in running,
        **{f"No worker has the duty “{duty}”": duty not in running for duty in _DUTIES},
        f"The archive is more than {SLOW_SECONDS} s behind": found.archive_lag > SLOW_SECONDS,
        f"MongoDB's disk will be full within {WARNING_DAYS} days": any(
            disk.is_full_within(WARNING_DAYS) for disk in found.disks
        ),
        (warning := proxy_warning(found.members) or "").removesuffix("."): warning,
    }
    particular = {
        f"Lists are more than {SLOW_SECONDS} s old or behind": [
            each.publisher for each in found.lists if max(each.age, each.lag) > SLOW_SECONDS
        ],
        "Models are short of CPU, and learn from a sample of readers": [
            each.publisher for each in found.lists if each.sampling > 1
        ],
        "Lists are missing": [publisher for publisher, _ in found.missing],
        "A partition is full, so there are no lists": found.turned_away,
    }
    problems: Problems = {problem: () for problem, holds in general.items() if holds}
    return problems | {problem: sorted(set(whose)) for problem, whose in particular.items() if whose}


class Monitor:
    def __init__(self, stores: Stores, settings: Settings) -> None:
        self._stores, self._settings = stores, settings
        self.lasting: Problems = {}
        """The present problems that only a series of looks shows."""
        self._began: dict[str, int] = {}
        self._unsaved: dict[tuple[str, int], Incident] = {}
        self._members: dict[tuple[str, int], tuple[int, ServiceInstance]] = {}
        """By name and process id, with when each was first seen."""
        self._lost: list[ServiceInstance] = []
        self._replies: deque[dict[tuple[str, int], tuple[int, int]]] = deque(maxlen=_CHECKS_OF_REPLIES)
        self._blind_until = 0

    def step(self) -> None:
        asked = _now()
        found = check_health(self._stores, self._settings)
        stopped: Problems = {}
        if found is None:
            self._blind_until = _now() + LIFETIME  # every heartbeat has lapsed
        elif asked > self._blind_until:
            with suppress(*OUTAGES):
                stopped = self._follow_members(found.members, asked)
        self.lasting = {_stopped(member): () for member in self._lost}
        if found and self._is_degraded(found.members):
            self.lasting[_DEGRADED] = ()
        problems, now = problems_of(found) | self.lasting | stopped, _now()
        self._began = {problem: self._began.get(problem, asked) for problem in problems}
        for problem, began in self._began.items():
            is_certain = problem in (NO_REDIS, NO_MONGODB, *self.lasting, *stopped)
            if (is_certain or asked - began >= _PASSING) and len(self._unsaved) < _MAX_UNSAVED:
                self._unsaved[problem, began] = Incident(problem, began, now, problems[problem])
        with suppress(*OUTAGES), pymongo.timeout(CHECK_SECONDS):
            for key in list(self._unsaved):
                Incidents(self._stores.mongo).record(self._unsaved[key])
                del self._unsaved[key]

    def _follow_members(self, members: list[ServiceInstance], now: int) -> Problems:
        """Returns those that have just gone without leaving the registry, even if they are replaced."""
        before = self._members
        self._members = {_key(each): (before.get(_key(each), (now,))[0], each) for each in members}
        gone = [member for key, (_, member) in before.items() if key not in self._members]
        gone = list(filter(self._stores.registry.is_listed, gone))

        def is_replaced(lost: ServiceInstance) -> bool:
            same = (
                since for since, m in self._members.values() if (m.role, m.duties) == (lost.role, lost.duties)
            )
            return now - _own_time(lost) > _AWAITED or any(since >= _own_time(lost) for since in same)

        self._lost = [member for member in (*self._lost, *gone) if not is_replaced(member)]
        return {_stopped(member): () for member in gone}

    def _is_degraded(self, members: list[ServiceInstance]) -> bool:
        """By the gateways' counters over the last few looks."""
        counts = {_key(m): (m.figures.get("degraded", 0), m.figures.get("replies", 0)) for m in members}
        self._replies.append((self._replies[-1] if self._replies and not counts else {}) | counts)
        first = self._replies[0]
        degraded, replies = (
            sum(counts[key][at] - first[key][at] for key in counts.keys() & first) for at in (0, 1)
        )
        return degraded > MAX_DEGRADED * replies


def _key(member: ServiceInstance) -> tuple[str, int]:
    return member.name, member.pid


def _own_time(member: ServiceInstance) -> int:
    """Of its last heartbeat."""
    return member.seen + member.skew


def _stopped(member: ServiceInstance) -> str:
    duties = f" for {' and '.join(member.duties)}" if member.duties else ""
    return f"The {member.role}{duties} on {member.host} was killed or hung"


def _now() -> int:
    return time.time_ns() // 1_000_000
