"""What runs, and how far behind the streams it is."""

from msgspec import Struct
from pymongo.errors import PyMongoError

from readnext.durations import SECOND
from readnext.storage import keys, lists
from readnext.storage.figures import Figures
from readnext.storage.heads import heads
from readnext.storage.roster import Member
from readnext.storage.stores import Stores
from readnext.storage.streams import time_at


class ListHealth(Struct):
    publisher: str
    owner: str
    age: float
    """Seconds since its worker last published, or confirmed that nothing had changed."""
    lag: float
    """Seconds that the oldest message it has not seen has waited."""


class Health(Struct):
    members: list[Member]
    lists: list[ListHealth]
    archive_lag: float
    archived: int | None = None
    """None if MongoDB does not answer."""
    unreadable: int = 0
    errors: dict[str, int] = {}
    backlog: int = 0
    """The bytes waiting to be archived."""

    @property
    def lag(self) -> float:
        """Of whichever worker is furthest behind."""
        return max([self.archive_lag, *(each.lag for each in self.lists)])


def check(stores: Stores) -> Health:
    # Owners that begin with "_" publish tables, which follow no stream.
    standings = [each for each in lists.standings(stores.redis) if not each.owner.startswith("_")]
    positions = [(keys.partition_of(standing.publisher), standing.position) for standing in standings]
    waiting = stores.streams.next_after([*positions, *enumerate(stores.streams.archived())])
    now = stores.roster.now()
    ends = heads(stores.redis)
    times = (ends[partition].time for partition in (*(at for at, _ in positions), *ends))
    lags = [(time - time_at(at)) / SECOND if at else 0.0 for time, at in zip(times, waiting, strict=True)]
    health = Health(
        stores.roster.members(),
        [
            ListHealth(standing.publisher, standing.owner, (now - standing.published_at) / SECOND, lag)
            for standing, lag in zip(standings, lags, strict=False)
        ],
        max(lags[len(standings) :]),
        backlog=stores.streams.backlog(),
    )
    try:
        health.archived = stores.archive.messages.estimated_document_count()
        health.unreadable = stores.archive.unreadable.estimated_document_count()
        health.errors = Figures(stores.mongo).error_counts()
    except PyMongoError:
        health.archived = None
    return health
