"""What a starting system waits for before it opens its port, and before it says that it is ready."""

import math
import time
from collections.abc import Callable, Collection
from functools import partial

from readnext.errors import summary
from readnext.local.supervisor import Supervisor
from readnext.process import log
from readnext.settings import Settings
from readnext.storage import health
from readnext.storage.mongo.api_keys import ApiKeys
from readnext.storage.mongo.editorial import RuleStore
from readnext.storage.mongo.placements import PlacementStore
from readnext.storage.redis import keys, lists, shards
from readnext.storage.redis.state_parts import CARDS
from readnext.storage.redis.streams.end_offsets import end_offsets
from readnext.storage.stores import Stores

_MODELS_SECONDS = 60
_REPORT_SECONDS = 5
_POLL_SECONDS = 0.1


class Readiness:
    """Create it before the workers start, and use it once the gateways have replayed their spools."""

    def __init__(self, supervisor: Supervisor, settings: Settings, stores: Stores) -> None:
        self._supervisor, self._settings, self._stores = supervisor, settings, stores
        self._began = stores.registry.now()
        self._end_positions: dict[int, int] = {}

    def await_safety(self) -> None:
        """Until nothing withdrawn or blocked can be offered. A catalogue that Redis lacks offers nothing."""
        self._supervisor.wait_until(self._prepare, "a store")
        self._await(lambda: _named(self._stale(), is_catalogue=True), "the port opens once these catch up")

    def await_lists(self) -> list[str]:
        """Returns what is still being rebuilt when the wait times out. That is never a catalogue."""
        self._await(lambda: _named(self._unready(), is_catalogue=True), "the port is open; rebuilding")
        left = self._await(self._models_and_readers, "serving what there is; rebuilding", _MODELS_SECONDS)
        time.sleep(_POLL_SECONDS)  # for the gateways to copy the last lists
        return left

    def _prepare(self) -> bool:
        ApiKeys(self._stores).restore()
        RuleStore(self._stores).restore()
        PlacementStore(self._stores).restore()
        found = shards.gather(self._stores.redis, partial(end_offsets, self._stores.redis))
        self._end_positions = {partition: end.position for partition, end in found.items()}
        return True

    def _published(self) -> dict[tuple[str, str], bool]:
        """Whether each has been published since the start, from all that the streams then held."""
        return {
            (each.publisher, each.owner): each.published_at >= self._began
            and each.position >= self._end_positions.get(keys.partition_of(each.publisher), 0)
            for each in lists.statuses(self._stores.redis)
        }

    def _stale(self) -> list[tuple[str, str]]:
        admitted = self._stores.streams.clocks()
        return [job for job, is_current in self._published().items() if not is_current and job[0] in admitted]

    def _unready(self) -> list[tuple[str, str]]:
        published = self._published()
        expected = health.expected_lists(self._stores, self._settings.recommenders_of)
        return [job for job in expected if not published.get(job)]

    def _models_and_readers(self) -> list[str]:
        has_readers = all(each.rebuilt == 0 for each in self._stores.streams.reachable().values())
        return _named(self._unready(), is_catalogue=False) + ([] if has_readers else ["readers' histories"])

    def _await(self, pending: Callable[[], list[str]], text: str, seconds: float = math.inf) -> list[str]:
        began = reported = time.monotonic()
        waiting: list[str] = []

        def is_over() -> bool:
            nonlocal waiting, reported
            # Until a wiped Redis has its publishers back, it cannot tell what is missing.
            is_known = all(each.rebuilt is not None for each in self._stores.streams.reachable().values())
            waiting = pending() if is_known else ["the list of publishers"]
            now = time.monotonic()
            if not waiting or now - began > seconds:
                return True
            if now - reported > max(_REPORT_SECONDS, (now - began) / 4):
                log.info("%s: %s", text, summary(waiting))
                reported = now
            time.sleep(_POLL_SECONDS)
            return False

        self._supervisor.wait_until(is_over, "a store", math.inf)
        return waiting


def _named(jobs: Collection[tuple[str, str]], is_catalogue: bool) -> list[str]:
    return [f"{owner} of {publisher!r}" for publisher, owner in jobs if (owner == CARDS) == is_catalogue]
