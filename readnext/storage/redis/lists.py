"""Published lists: one hash for each publisher and owner, which is a job or a table."""

import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from secrets import token_hex
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from readnext import packing
from readnext.catalogue.history import MEMORY, with_view
from readnext.durations import DAY
from readnext.serving.state import Progress, PublisherState
from readnext.storage.connect import Redis
from readnext.storage.redis import keys, scripts, shards
from readnext.storage.redis.histories import read_context
from readnext.storage.redis.leases import Lease, LeaseLost
from readnext.storage.redis.state_parts import CARDS, PROGRESS, TABLES, TablePart, part_of
from readnext.storage.redis.streams import ReaderContext, encode

T = TypeVar("T")

SCAN_COUNT = 1000
_LIFETIME = 7 * DAY
_WRITE_SIZE = 200  # lists or notes in one write, during which Redis serves no gateway
_IDLE_SECONDS = 10
_CONFIRM_SECONDS, _CONFIRM_IDLE_SECONDS = 1, 3  # well within what an experiment takes for warm
_TOKEN = b""  # the field that says who wrote the lists last, and from which position in the stream
_GONE = b""

_PUBLISH = scripts.read("fence", "publish")
_CONFIRM = scripts.read("fence", "confirm")
_NOTE = scripts.read("fence", "note")
_READ_FIELD = scripts.read("read_field")

decode_owner = msgspec.msgpack.Decoder(tuple[str, str]).decode


class ListStatus(NamedTuple):
    publisher: str
    owner: str
    published_at: int
    position: int


class ListWriter:
    """Keeps Redis equal to one owner's lists for one publisher, sending only what changed.

    Given a lease, it raises `LeaseLost` and writes nothing once another has held that lease.
    """

    def __init__(self, redis: Redis, publisher: str, owner: str, lease: Lease | None = None) -> None:
        self.lease = lease
        self.packed: dict[str, bytes] = {}
        self.changed_at = time.monotonic()
        self._redis, self._publisher, self._owner = redis, publisher, owner
        self._names = keys.of_publisher(publisher)
        self._key = self._names.lists(publisher, owner)
        self._publish, self._note = redis.register_script(_PUBLISH), redis.register_script(_NOTE)
        self._confirm, self._member = redis.register_script(_CONFIRM), encode((publisher, owner))
        self._token: bytes | None = None
        self.position = 0
        self._moved_at = self._sent_at = 0.0

    def write(self, changes: Mapping[str, Any], position: int = 0) -> None:
        """Call it often, even without changes: it also reports the position, and restores lost lists."""
        unsent = {}
        for name, value in changes.items():
            if value is None:
                if self.packed.pop(name, None):
                    unsent[name] = _GONE
            elif (packed := packing.pack(value)) != self.packed.get(name):
                self.packed.pop(name, None)  # a long write goes in pieces, so the order is kept
                self.packed[name] = unsent[name] = packed
        now = time.monotonic()
        if unsent:
            self.changed_at = now
        if position != self.position:
            self.position, self._moved_at = position, now
        elif self._token and not unsent:
            pause = _CONFIRM_SECONDS if now - self._moved_at < _IDLE_SECONDS else _CONFIRM_IDLE_SECONDS
            if now - self._sent_at < pause:
                return
        # The token is forgotten until all is sent, so after any failure the next write compares everything.
        token, self._token = self._token, None
        if token is None or (token := self._send(unsent, token, position)) is None:
            fields = _read_hash(self._redis, self._key)
            token, stored = fields.get(_TOKEN, b""), without_token(fields)
            unsent = {name: value for name, value in self.packed.items() if stored.get(name) != value}
            token = self._send(unsent | dict.fromkeys(stored.keys() - self.packed, _GONE), token, position)
        self._token, self._sent_at = token, now

    @property
    def is_in_step(self) -> bool:
        """Whether Redis had all of its lists when it last wrote."""
        return self._token is not None

    @staticmethod
    def confirm(writers: Sequence["ListWriter"], position: int) -> None:
        """As `write` without changes, for many under one lease. One that is out of step must `write`."""
        now = time.monotonic()
        if all(w.position == position and now - w._sent_at < _CONFIRM_IDLE_SECONDS - 0.5 for w in writers):
            return
        for start in range(0, len(writers), _WRITE_SIZE):
            chunk = writers[start : start + _WRITE_SIZE]
            tokens = [writer._token or b"" for writer in chunk]
            arguments: list[Any] = [position]
            for writer, token in zip(chunk, tokens, strict=True):
                arguments += writer._member, token
                writer._token = None
            first = chunk[0]
            failed = first._fenced(first._confirm, [first._names.owners, *(w._key for w in chunk)], arguments)
            for number, (writer, token) in enumerate(zip(chunk, tokens, strict=True), 1):
                if number not in failed:
                    writer._token = b"%d:%s" % (position, token.partition(b":")[2])
                    writer.position, writer._sent_at = position, now

    def write_notes(self, notes: Mapping[str, Any]) -> None:
        readers = list(notes)
        for start in range(0, len(readers), _WRITE_SIZE):
            chunk = readers[start : start + _WRITE_SIZE]
            packed = (_GONE if notes[reader] is None else packing.pack(notes[reader]) for reader in chunk)
            touched = [self._names.notes(self._publisher, reader) for reader in chunk]
            self._fenced(self._note, touched, [self._owner, MEMORY, *packed])

    def withdraw(self) -> None:
        """Removes the lists of a recommender that is no longer in use."""
        self.packed, self._token = {}, None
        self.write({})
        self._send({}, self._token or b"", None)
        self._token = None

    def _send(self, unsent: dict[str, bytes], token: bytes, position: int | None) -> bytes | None:
        touched = [self._key, self._names.owners, self._names.changes, self._names.marks]
        owner, items = self._member, list(unsent.items())
        for start in range(0, len(items) or 1, _WRITE_SIZE):
            chunk = items[start : start + _WRITE_SIZE]
            expected, token = token, b"" if position is None else f"{position}:{token_hex(4)}".encode()
            fields = (part for item in chunk for part in item)
            if not self._fenced(self._publish, touched, [expected, token, owner, _LIFETIME, *fields]):
                return None
        return token

    def _fenced(self, script: Any, touched: list[str], arguments: list[Any]) -> Any:
        fence = (self.lease.unit.name, self.lease.token) if self.lease else ("", "")
        answer = script([self._names.leases, *touched], [*fence, *arguments])
        if answer == -1 and self.lease:
            self.lease.is_lost = True
            raise LeaseLost
        return answer


class TableWriter(Generic[T]):
    def __init__(self, redis: Redis, publisher: str, table: TablePart[T]) -> None:
        self._writer, self._field = ListWriter(redis, publisher, table.owner), table.field

    def write(self, value: T) -> None:
        self._writer.write({self._field: value})


def statuses(
    redis: Redis, publisher: str | None = None, tables: Collection[TablePart[Any]] = ()
) -> list[ListStatus]:
    """Which jobs have published, when, and how far into the stream. Of the tables, only those asked for.

    Without a publisher, it leaves out those of a lost shard.
    """
    if publisher is not None:
        return _statuses(redis, [keys.partition_of(publisher)], publisher, tables)
    return sorted(shards.gather(redis, lambda own: dict.fromkeys(_statuses(redis, own, None, tables))))


def _statuses(
    redis: Redis, partitions: list[int], publisher: str | None, tables: Collection[TablePart[Any]]
) -> list[ListStatus]:
    left_out = {table.owner for table in TABLES if table not in tables}
    with redis.pipeline(transaction=False) as pipeline:
        for partition in partitions:
            pipeline.zrange(keys.OF[partition].owners, 0, -1, withscores=True)
        owners = [(*decode_owner(member), int(at)) for page in pipeline.execute() for member, at in page]
    owners = [each for each in owners if publisher in (None, each[0]) and each[1] not in left_out]
    tokens = _read_field(redis, [each[:2] for each in owners], _TOKEN)
    return sorted(
        ListStatus(*each, int(token.partition(b":")[0]))
        for each, token in zip(owners, tokens, strict=True)
        if token
    )


def weights(redis: Redis, found: Collection[ListStatus]) -> list[int]:
    """For each, 1 unless it is a model that is sampling readers."""
    progress = _read_field(redis, [each[:2] for each in found], PROGRESS)
    return [packing.unpack(packed, Progress).weight if packed else 1 for packed in progress]


def read_tables(redis: Redis, publishers: Sequence[str], table: TablePart[T]) -> list[T | None]:
    found = _read_field(redis, [(publisher, table.owner) for publisher in publishers], table.field)
    return [packing.unpack(packed, table.type) if packed else None for packed in found]


def read_state(redis: Redis, publisher: str, with_models: bool = True) -> PublisherState:
    """What a gateway holds of one publisher, for tools that look once."""
    state, names = PublisherState(), keys.of_publisher(publisher)
    others = {CARDS, *(table.owner for table in TABLES)}
    for status in statuses(redis, publisher, TABLES):
        if not (with_models or status.owner in others):
            continue
        fields = _read_hash(redis, names.lists(publisher, status.owner))
        part_of(status.owner).update(state, without_token(fields))
    return state


def read_table(redis: Redis, publisher: str, table: TablePart[T]) -> T | None:
    packed: Any = redis.hget(keys.of_publisher(publisher).lists(publisher, table.owner), table.field)
    return packing.unpack(packed, table.type) if packed else None


def read_reader(
    redis: Redis, publisher: str, reader: str | None, now: int, page: str | None = None
) -> ReaderContext:
    """What a request from a page would learn now, without counting as a view. `now` is the wall clock."""
    names = keys.of_publisher(publisher)
    time = now + int(redis.hget(names.clocks, publisher) or 0)
    if reader is None:
        return ReaderContext(time, {}, {})
    context = read_context(redis, publisher, reader, time)
    return context._replace(history=with_view(context.history, page, time)) if page else context


def without_token(fields: Any) -> dict[str, bytes]:
    return {name.decode(): value for name, value in fields.items() if name != _TOKEN}


def _read_field(redis: Redis, owners: Sequence[tuple[str, str]], field: str | bytes) -> list[bytes | None]:
    """For each publisher and owner. A command for each would cost the client ten times as much."""
    names = [keys.of_publisher(publisher).lists(publisher, owner) for publisher, owner in owners]
    by_partition = defaultdict(list)
    for (publisher, _), name in zip(owners, names, strict=True):
        by_partition[keys.partition_of(publisher)].append(name)
    with redis.pipeline(transaction=False) as pipeline:
        for own in by_partition.values():
            pipeline.execute_command("EVAL", _READ_FIELD, len(own), *own, field)  # type: ignore[no-untyped-call]
        found = dict(zip(chain(*by_partition.values()), chain(*pipeline.execute()), strict=True))
    return [found[name] for name in names]


def _read_hash(redis: Redis, key: str) -> dict[bytes, bytes]:
    return dict(redis.hscan_iter(key, count=SCAN_COUNT))
