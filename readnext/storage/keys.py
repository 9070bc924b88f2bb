"""Every Redis key. A partition's keys share one hash tag, so that no command spans two."""

from functools import lru_cache
from typing import NamedTuple
from zlib import crc32

PARTITIONS = 16
_PREFIX = "readnext1"  # the digit is the version of every format kept in Redis

ROSTER = f"{_PREFIX}:roster"
"""Hash: the running processes. Entries lapse within seconds of their last heartbeat."""


def partition_of(publisher: str) -> int:
    return crc32(publisher.encode()) % PARTITIONS


class FilterKeys(NamedTuple):
    """For `readnext filter`. All expire after 30 idle days."""

    marks: str
    """Hash: the latest article's `number`, and the matcher's `position`."""
    profiles: str
    """Hash: at most 100,000 public profiles."""
    leases: str
    """Sorted set: when each profile lapses."""
    joined: str
    """Sorted set: when each was registered, in microseconds."""
    numbers: str
    """Sorted set: the ids of the last 20,000 articles offered, by number."""
    articles: str
    """Hash: a ring of the last 1,024 articles offered."""
    matches: str
    """Bitmap: 16 KiB for each of those, saying which profiles it matched."""


class PartitionKeys:
    def __init__(self, partition: int) -> None:
        self.prefix = prefix = f"{_PREFIX}:{{{partition}}}:"
        self.stream = f"{prefix}stream"
        """Stream: deliveries, trimmed soon after they are archived. The one key that nothing can rebuild."""
        self.marks = f"{prefix}marks"
        """Hash: the stream's `floor`, how far it is `archived`, and the last entry of `changes`."""
        self.clocks = f"{prefix}clocks"
        """Hash: each publisher's clock, as its distance from the wall clock."""
        self.recent = f"{prefix}recent"
        """Sorted set: the ids of the latest deliveries, by which a retry is recognised."""
        self.owners = f"{prefix}owners"
        """Sorted set: who has published lists, and when. Entries lapse with the lists."""
        self.changes = f"{prefix}changes"
        """Stream: the last ten seconds of changes to lists."""

    def lists(self, publisher: str, owner: str) -> str:
        """Hash: one recommender's lists. Expires a week after its worker last wrote."""
        return f"{self.prefix}lists:{len(publisher)}:{publisher}:{owner}"

    def history(self, publisher: str, reader: str) -> str:
        """Sorted set: a reader's last 500 articles, by time. Expires after 30 idle days."""
        return f"{self.prefix}read:{len(publisher)}:{publisher}:{reader}"

    def notes(self, publisher: str, reader: str) -> str:
        """Hash: one small value per worker about a reader. Expires 30 days after the last."""
        return f"{self.prefix}notes:{len(publisher)}:{publisher}:{reader}"

    def filtering(self, publisher: str) -> FilterKeys:
        prefix = f"{self.prefix}filter:{len(publisher)}:{publisher}:"
        return FilterKeys(*(prefix + name for name in FilterKeys._fields))


OF = [PartitionKeys(partition) for partition in range(PARTITIONS)]


@lru_cache(maxsize=4096)
def of_publisher(publisher: str) -> PartitionKeys:
    return OF[partition_of(publisher)]
