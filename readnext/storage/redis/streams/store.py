"""The workers' side of the streams: reading, trimming, and each partition's marks and clocks."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from readnext.storage.connect import Redis
from readnext.storage.mongo.publishers import Clocks
from readnext.storage.redis import keys, scripts, shards
from readnext.storage.redis.streams import RawEntry, entry_id, position_of

_PAGE_ENTRIES = 500  # about a millisecond, for which Redis serves no gateway
_PAGE_BYTES = 8_000_000

_TRIM = scripts.prepare("""
local floor = redis.call('HGET', KEYS[2], 'floor')
if floor and tonumber(floor:match('%d+')) < tonumber(ARGV[1]) then
  -- Up to an entry that stays, or a node could keep only deleted ones, which Redis 8.8 saves and cannot load.
  local kept = redis.call('XRANGE', KEYS[1], ARGV[1] .. '-1', '+', 'COUNT', 1)[1]
  redis.call('XTRIM', KEYS[1], kept and 'MINID' or 'MAXLEN', kept and kept[1] or 0)
  redis.call('HSET', KEYS[2], 'floor', ARGV[1] .. '-0')
end
""")
_MARK_ARCHIVED = scripts.prepare("""#!lua flags=allow-oom
if (redis.call('HGET', KEYS[1], 'archived') or '') ~= ARGV[1] then return end
local last, data = redis.call('XRANGE', KEYS[2], ARGV[4], ARGV[4])[1], ''
for at = 1, last and #last[2] or 0, 2 do
  if last[2][at] == 'd' then data = last[2][at + 1] end
end
if last and data == ARGV[5] then
  local backlog = math.max(0, (redis.call('HGET', KEYS[1], 'backlog') or 0) - ARGV[3])
  redis.call('HSET', KEYS[1], 'archived', ARGV[2], 'backlog', backlog)
end
""")
_MARK_REBUILT = scripts.prepare("""#!lua flags=allow-oom
if (redis.call('HGET', KEYS[1], 'rebuilt') or '') == ARGV[1] then
  redis.call('HSET', KEYS[1], 'rebuilt', ARGV[2])
end
""")
_ADMIT = scripts.prepare("""
for at = 1, #ARGV, 2 do
  local has, given = tonumber(redis.call('HGET', KEYS[1], ARGV[at])), tonumber(ARGV[at + 1])
  if not has or given and given > has then redis.call('HSET', KEYS[1], ARGV[at], ARGV[at + 1]) end
end
""")


class StreamPage(NamedTuple):
    floor: int | None
    """None until the stream begins. If it is above the position asked for, entries are missing."""
    entries: list[RawEntry]
    has_more: bool


class Partition(NamedTuple):
    clocks: Clocks
    backlog: int
    """The bytes that are not yet archived."""
    rebuilt: int | None
    """None until Redis has its publishers back, then the position above which it has its readers too."""
    wakes: int = 0
    """How often `wake` has been called."""


class Streams:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis
        self._trim = redis.register_script(_TRIM)
        self._mark_archived = redis.register_script(_MARK_ARCHIVED)
        self._mark_rebuilt = redis.register_script(_MARK_REBUILT)
        self._counts = [_PAGE_ENTRIES // 2] * keys.PARTITIONS

    def read(self, partition: int, after: int) -> StreamPage:
        """The next entries: as many as make a few megabytes, to judge by those last read."""
        names, count = keys.OF[partition], self._counts[partition]
        # The floor is read second: it only rises, so a trim in between cannot hide a gap.
        with self._redis.pipeline(transaction=False) as pipeline:
            pipeline.xrange(names.stream, entry_id(after + 1), count=count)
            pipeline.hget(names.marks, "floor")
            found, floor = pipeline.execute()
        entries = [
            RawEntry(position_of(id), fields.get(b"t", b""), fields.get(b"d", b"")) for id, fields in found
        ]
        if entries:
            self._counts[partition] = max(
                1, min(_PAGE_ENTRIES, _PAGE_BYTES * len(entries) // (_size(entries) + 1))
            )
        return StreamPage(floor and position_of(floor), entries, len(entries) == count)

    def partitions(self) -> list[Partition]:
        """All of them, so it raises if a shard is lost."""
        return list(self.states(shards.ALL).values())

    def reachable(self) -> dict[int, Partition]:
        """Those whose shards answer."""
        return shards.gather(self._redis, self.states)

    def states(self, partitions: Collection[int]) -> dict[int, Partition]:
        with self._redis.pipeline(transaction=False) as pipeline:
            for partition in partitions:
                pipeline.hmget(keys.OF[partition].marks, ["backlog", "rebuilt", "wakes"])
                pipeline.hgetall(keys.OF[partition].clocks)
            found = pipeline.execute()
        marks, tables = found[::2], found[1::2]
        return {
            partition: Partition(
                {id.decode(): int(at) if at else None for id, at in clocks.items() if id},
                int(backlog or 0),
                rebuilt and int(rebuilt),
                int(wakes or 0),
            )
            for partition, (backlog, rebuilt, wakes), clocks in zip(partitions, marks, tables, strict=True)
        }

    def clocks(self) -> Clocks:
        """Every publisher that has been admitted, but for those of a lost shard."""
        return {id: clock for each in self.reachable().values() for id, clock in each.clocks.items()}

    def admitted(self, partition: int) -> set[str]:
        ids: Any = self._redis.hkeys(keys.OF[partition].clocks)
        return {id.decode() for id in ids}

    def backlog(self) -> int:
        return sum(partition.backlog for partition in self.partitions())

    def admit(self, partition: int, clocks: Clocks) -> None:
        """A clock that Redis has already is only ever put forward."""
        pairs = (part for id, clock in clocks.items() for part in (id, "" if clock is None else clock))
        self._redis.eval(_ADMIT, 1, keys.OF[partition].clocks, *pairs)

    def wake(self, partition: int) -> None:
        """Has idle jobs look again at what no message tells them: imports, and jumps of the clock."""
        self._redis.hincrby(keys.OF[partition].marks, "wakes")

    def dismiss(self, publisher: str) -> None:
        names = keys.of_publisher(publisher)
        self._redis.hdel(names.clocks, publisher)
        self._redis.hdel(names.marks, f"balance:{publisher}")

    def archived(self, partitions: Iterable[int] = range(keys.PARTITIONS)) -> list[int]:
        """For each partition, the position up to which the archive has it."""
        with self._redis.pipeline(transaction=False) as pipeline:
            for partition in partitions:
                pipeline.hget(keys.OF[partition].marks, "archived")
            return [int(mark or 0) for mark in pipeline.execute()]

    def next_after(self, positions: Sequence[tuple[int, int]]) -> list[int | None]:
        """For each partition and position, the position of the entry that follows, if one does."""
        distinct = list(set(positions))
        with self._redis.pipeline(transaction=False) as pipeline:
            for partition, after in distinct:
                pipeline.xrange(keys.OF[partition].stream, entry_id(after + 1), count=1)
            found = dict(zip(distinct, pipeline.execute(), strict=True))
        return [position_of(found[place][0][0]) if found[place] else None for place in positions]

    def mark_archived(self, partition: int, after: int, entries: Sequence[RawEntry]) -> None:
        """Does nothing if the mark is no longer at `after`: another archiver has been quicker.

        Nor unless the stream has the last entry. They may have come from a primary that was being replaced,
        and the mark would pass over what its successor took meanwhile.
        """
        names, last = keys.OF[partition], entries[-1]
        arguments: list[str | int | bytes] = [
            after or "",
            last.position,
            _size(entries),
            entry_id(last.position),
            last.data,
        ]
        self._mark_archived([names.marks, names.stream], arguments)

    def mark_rebuilt(self, partition: int, above: int | None, position: int) -> None:
        """Does nothing if the mark is no longer at `above`: Redis has been wiped again."""
        self._mark_rebuilt([keys.OF[partition].marks], ["" if above is None else above, position])

    def trim(self, partition: int, before: int) -> None:
        """Drops the entries appended before a time. They must all be archived."""
        self._trim([keys.OF[partition].stream, keys.OF[partition].marks], [before - 1])

    def erase(self, partition: int, positions: Sequence[int]) -> None:
        """They must all be archived."""
        if positions:
            self._redis.xdel(keys.OF[partition].stream, *map(entry_id, positions))


def _size(entries: Sequence[RawEntry]) -> int:
    return sum(len(entry.data) for entry in entries)
