"""Every Redis key. A partition's keys share one hash tag, so that no command spans two."""

from functools import lru_cache
from zlib import crc32

PARTITIONS = 16
FORMAT = 2
"""The number of the last migration that changed a format kept in Redis."""
_PREFIX = f"readnext{FORMAT}"
_TAGS = "0ax 1oy 2cx 3bx 4ex 5zz 6yz 7xz 8wz 9vz 10qn 11pn 12bl 13cl 14un 15tn".split()  # noqa: SIM905
"""Each hashes to the middle of its own sixteenth of a cluster's slots, so that equal shards share evenly."""

PATTERN = f"{_PREFIX}:*"
FORMAT_KEY = "readnext:format"
"""String: the version in use, under a name that no version changes."""
MIGRATING = f"{{{FORMAT_KEY}}}:from"
"""String, in the same slot: the version that an unfinished migration began from."""


@lru_cache(maxsize=4096)
def partition_of(publisher: str) -> int:
    return crc32(publisher.encode()) % PARTITIONS


def partitions_of(publisher: str | None) -> list[int]:
    """Without a publisher, all."""
    return list(range(PARTITIONS)) if publisher is None else [partition_of(publisher)]


def reader(publisher: str, id: str) -> str:
    return f"{len(publisher)}:{publisher}:{id}"


class PartitionKeys:
    def __init__(self, partition: int) -> None:
        self.prefix = prefix = f"{_PREFIX}:{{{_TAGS[partition]}}}:"
        self.stream = f"{prefix}stream"
        """Stream: deliveries, trimmed soon after they are archived. Until then the spools have them too."""
        self.marks = f"{prefix}marks"
        """Hash: the stream's `floor`, how far it is `archived`, its `backlog` in bytes, the position down
        to which the partition has been `rebuilt` (0 when done), and the entry last `changed` in `changes`.
        While the stream is ahead of the clock, its `time` and when that was last `looked` at. A `balance:`
        for each publisher whose clock is unset or in the past. The last entry that is an `article`,
        and that was `shifted`. The number of `wakes`."""
        self.clocks = f"{prefix}clocks"
        """Hash: the clocks of `publishers_per_partition` publishers, as distances from the wall clock."""
        self.leases = f"{prefix}leases"
        """Hash: who has each kind of job, and until when. An entry lapses a day after that."""
        self.readers = f"{prefix}readers"
        """Sorted set: the `readers_per_partition` readers who have records, by when they were last seen."""
        self.recent = f"{prefix}recent"
        """Sorted set: the ids of the last 20,000 deliveries, by which a retry is recognised."""
        self.turned_away = f"{prefix}turned_away"
        """Sorted set: the last 100 publishers for which there was no room, by when."""
        self.owners = f"{prefix}owners"
        """Sorted set: who has published lists, and when. Entries lapse with the lists."""
        self.changes = f"{prefix}changes"
        """Stream: the last ten seconds of changes to lists."""
        # These are about the whole system. So that none depends on one shard, each shard's first partition
        # has a copy.
        self.registry = f"{prefix}registry"
        """Hash: the running processes. Entries lapse within seconds of their last heartbeat."""
        self.forgotten = f"{prefix}forgotten"
        """Sorted set: digests of the last 100,000 readers forgotten, by when."""
        self.clock = f"{prefix}clock"
        """String: how Redis's clock has moved."""

    def receipt(self, name: str) -> str:
        """String: which deliveries of one spool file were appended. It goes with the file, or in a week."""
        return f"{self.prefix}receipt:{name}"

    def lists(self, publisher: str, owner: str) -> str:
        """Hash: one recommender's lists. Expires a week after its worker last wrote."""
        return f"{self.prefix}lists:{len(publisher)}:{publisher}:{owner}"

    def history(self, publisher: str, reader: str) -> str:
        """Sorted set: a reader's last 500 articles, by time. Expires after 30 idle days."""
        return f"{self.prefix}read:{len(publisher)}:{publisher}:{reader}"

    def notes(self, publisher: str, reader: str) -> str:
        """Hash: one small value per worker about a reader. Expires 30 days after the last."""
        return f"{self.prefix}notes:{len(publisher)}:{publisher}:{reader}"

    def records(self, reader: str) -> tuple[str, str]:
        """The history and notes of a member of `readers`."""
        return f"{self.prefix}read:{reader}", f"{self.prefix}notes:{reader}"


OF = [PartitionKeys(partition) for partition in range(PARTITIONS)]


@lru_cache(maxsize=4096)
def of_publisher(publisher: str) -> PartitionKeys:
    return OF[partition_of(publisher)]
