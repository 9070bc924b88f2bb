"""What runs, and how far behind the streams it is."""

from collections.abc import Callable, Iterable
from operator import attrgetter

from msgspec import Struct
from pymongo.errors import PyMongoError

from readnext.catalogue.cards import NEWEST
from readnext.durations import SECOND
from readnext.storage.mongo.disks import Disk, Disks
from readnext.storage.mongo.metrics import MetricsStore
from readnext.storage.redis import admission, keys, lists, shards
from readnext.storage.redis.lists import ListStatus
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
    lost_shards: dict[str, list[int]] = {}
    """The partitions of each Redis shard that does not answer, by address. All else leaves them out."""

    @property
    def shard_problems(self) -> list[str]:
        return [
            f"The Redis shard at {address}, with partitions {', '.join(map(str, own))}, does not answer"
            for address, own in self.lost_shards.items()
        ]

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
    statuses, now = lists.statuses(stores.redis), stores.registry.now()
    found = shards.gather(stores.redis, lambda own: {own[0]: _check_shard(stores, own, statuses, now)})
    health = Health(
        stores.registry.members(),
        sorted(
            (each for shard in found.values() for each in shard.lists), key=attrgetter("publisher", "owner")
        ),
        max((shard.archive_lag for shard in found.values()), default=0),
        backlog=sum(shard.backlog for shard in found.values()),
        lost_shards={at: own for at, own in shards.layout(stores.redis).items() if own[0] not in found},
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


def _check_shard(stores: Stores, partitions: list[int], statuses: list[ListStatus], now: int) -> Health:
    streams = stores.streams
    statuses = [status for status in statuses if keys.partition_of(status.publisher) in partitions]
    places = [(keys.partition_of(status.publisher), status.position) for status in statuses]
    places += zip(partitions, streams.archived(partitions), strict=True)
    waiting, ends = streams.next_after(places), end_offsets(stores.redis, partitions)
    lags = [
        (ends[partition].time - time_at(at)) / SECOND if at else 0.0
        for (partition, _), at in zip(places, waiting, strict=True)
    ]
    weights = lists.weights(stores.redis, statuses)
    return Health(
        [],
        [
            ListHealth(status.publisher, status.owner, (now - status.published_at) / SECOND, lag, weight)
            for status, lag, weight in zip(statuses, lags, weights, strict=False)
        ],
        max(lags[len(statuses) :]),
        backlog=sum(state.backlog for state in streams.states(partitions).values()),
    )
