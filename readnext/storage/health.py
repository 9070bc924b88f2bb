"""What runs, and how far behind the streams it is."""

from collections.abc import Callable, Iterable

from msgspec import Struct
from pymongo.errors import PyMongoError

from readnext.catalogue.cards import NEWEST
from readnext.durations import SECOND
from readnext.storage.mongo.disks import Disk, Disks
from readnext.storage.mongo.metrics import MetricsStore
from readnext.storage.redis import admission, keys, lists
from readnext.storage.redis.service_registry import ServiceInstance
from readnext.storage.redis.state_parts import CARDS, PLACEMENTS, PLAN
from readnext.storage.redis.streams import time_at
from readnext.storage.redis.streams.end_offsets import end_offsets
from readnext.storage.stores import Stores

RecommendersOf = Callable[[str], Iterable[str]]
"""The names that the settings give a publisher."""


class ListHealth(Struct):
    publisher: str
    owner: str
    age: float
    """Seconds since its worker last published, or confirmed that nothing had changed."""
    lag: float
    """Seconds that the oldest message it has not seen has waited."""
    sampling: int = 1
    """Above 1, the model is short of CPU, and has lately learned from as few as one reader in this many."""


class Health(Struct):
    members: list[ServiceInstance]
    lists: list[ListHealth]
    archive_lag: float
    archived: int | None = None
    """None if MongoDB does not answer."""
    unreadable: int = 0
    errors: dict[str, int] = {}
    backlog: int = 0
    """The bytes waiting to be archived."""
    missing: list[tuple[str, str]] = []
    """The publisher and owner of lists that should be there, and are not."""
    turned_away: list[str] = []
    """The publishers who have no lists, since their partitions are full."""
    disks: list[Disk] = []

    @property
    def sampling(self) -> list[str]:
        """The models that are sampling readers, in words."""
        found = (each for each in self.lists if each.sampling > 1)
        return [f"{each.owner} of {each.publisher} (1 in {each.sampling})" for each in found]

    @property
    def lag(self) -> float:
        """Of whichever worker is furthest behind."""
        return max([self.archive_lag, *(each.lag for each in self.lists)])


def expected_lists(stores: Stores, recommenders_of: RecommendersOf) -> list[tuple[str, str]]:
    """Each admitted publisher's catalogue and recommenders, its experiment's and placements' included."""
    expected, publishers = [], sorted(stores.streams.clocks())
    placed = lists.read_tables(stores.redis, publishers, PLACEMENTS)
    plans = lists.read_tables(stores.redis, publishers, PLAN)
    for publisher, placements, plan in zip(publishers, placed, plans, strict=True):
        owners = [CARDS, *recommenders_of(publisher)]
        for placement in (placements or {}).values():
            owners += filter(None, (placement.recommender, *(placement.fallback or ())))
        if plan:
            for each in plan.by_placement().values():
                owners += [*each.phase.recommenders, *each.coming]
        expected += [(publisher, owner) for owner in dict.fromkeys(owners) if owner != NEWEST]
    return expected


def check(stores: Stores, recommenders_of: RecommendersOf | None = None) -> Health:
    """Only given `recommenders_of` does it look for what is missing."""
    statuses = lists.statuses(stores.redis)
    positions = [(keys.partition_of(status.publisher), status.position) for status in statuses]
    waiting = stores.streams.next_after([*positions, *enumerate(stores.streams.archived())])
    now = stores.registry.now()
    ends = end_offsets(stores.redis)
    times = (ends[partition].time for partition in (*(at for at, _ in positions), *ends))
    lags = [(time - time_at(at)) / SECOND if at else 0.0 for time, at in zip(times, waiting, strict=True)]
    health = Health(
        stores.registry.members(),
        [
            ListHealth(status.publisher, status.owner, (now - status.published_at) / SECOND, lag, weight)
            for status, lag, weight in zip(
                statuses, lags, lists.weights(stores.redis, statuses), strict=False
            )
        ],
        max(lags[len(statuses) :]),
        backlog=stores.streams.backlog(),
    )
    if recommenders_of:
        published = {(each.publisher, each.owner) for each in statuses}
        health.missing = [each for each in expected_lists(stores, recommenders_of) if each not in published]
        health.turned_away = admission.turned_away(stores)
    try:
        health.archived = stores.archive.messages.estimated_document_count()
        health.unreadable = stores.archive.unreadable.estimated_document_count()
        health.disks = Disks(stores.mongo).forecasts()
        health.errors = MetricsStore(stores.mongo).error_counts()
    except PyMongoError:
        health.archived = None
    return health
