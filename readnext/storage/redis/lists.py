"""Published lists: written by workers, and mirrored in every gateway."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from secrets import token_hex
from typing import Any, NamedTuple

import msgspec

from readnext import packing
from readnext.catalogue.cards import Card, Cards
from readnext.catalogue.history import MEMORY, with_view
from readnext.durations import DAY
from readnext.serving.reply import CARDS, Shelf
from readnext.storage.connect import AsyncRedis, Redis
from readnext.storage.redis import keys, scripts
from readnext.storage.redis.leases import Lease, LeaseLost
from readnext.storage.redis.streams import ReaderContext, encode, unpack_notes

_LIFETIME = 7 * DAY
_CHUNK = 1000
_AT_ONCE = 200  # lists or notes in one write, during which Redis serves no gateway
_RESTING_SECONDS = 10
_CONFIRM_SECONDS, _CONFIRM_AT_REST_SECONDS = 1, 3  # well within what the conductor takes for fresh
_TOKEN = ""  # the field that says who wrote the lists last, and from which position in the stream
_GONE = b""

_FENCE = scripts.read("fence")
_PUBLISH = _FENCE + scripts.read("publish")
_NOTE = f"""{_FENCE}
for at = 2, #KEYS do
  if ARGV[at + 2] == '' then
    redis.call('HDEL', KEYS[at], ARGV[3])
  else
    redis.call('HSET', KEYS[at], ARGV[3], ARGV[at + 2])
    redis.call('PEXPIRE', KEYS[at], {MEMORY})
  end
end
"""

_decode_card = msgspec.msgpack.Decoder(Card).decode
_decode_owner = msgspec.msgpack.Decoder(tuple[str, str]).decode
_decode_news = msgspec.msgpack.Decoder(tuple[str, str, dict[str, bytes]]).decode


class ListUpdates(NamedTuple):
    publisher: str
    owner: str
    lists: dict[str, Any]
    """None for a list that is gone."""
    is_whole: bool


class ListStatus(NamedTuple):
    publisher: str
    owner: str
    published_at: int
    position: int


def _unpack(owner: str, packed: Mapping[str, bytes]) -> dict[str, Any]:
    unpack = _decode_card if owner == CARDS else packing.unpack_list
    return {name: unpack(value) if value else None for name, value in packed.items() if name != _TOKEN}


def empty(owner: str) -> dict[str, Any]:
    return Cards() if owner == CARDS else {}


def apply(lists: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the lists, changed in place."""
    if isinstance(lists, Cards):
        lists.apply(changes)
        return lists
    for name, value in changes.items():
        if value is None:
            lists.pop(name, None)
        else:
            lists[name] = value
    return lists


class ListWriter:
    """Keeps Redis equal to one recommender's lists for one publisher, sending only what changed.

    Given a lease, it raises `LeaseLost` and writes nothing once another has held that lease.
    """

    def __init__(self, redis: Redis, publisher: str, owner: str, lease: Lease | None = None) -> None:
        self.lease = lease
        self.packed: dict[str, bytes] = {}
        self._redis, self._publisher, self._owner = redis, publisher, owner
        self._names = keys.of_publisher(publisher)
        self._key = self._names.lists(publisher, owner)
        self._publish, self._note = redis.register_script(_PUBLISH), redis.register_script(_NOTE)
        self._token: bytes | None = None
        self._position = 0
        self._moved_at = self._sent_at = 0.0

    def write(self, changes: Mapping[str, Any], position: int) -> None:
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
        if position != self._position:
            self._position, self._moved_at = position, now
        elif self._token and not unsent:
            pause = _CONFIRM_SECONDS if now - self._moved_at < _RESTING_SECONDS else _CONFIRM_AT_REST_SECONDS
            if now - self._sent_at < pause:
                return
        # The token is forgotten until all is sent, so after any failure the next write compares everything.
        token, self._token = self._token, None
        if token is None or (token := self._send(unsent, token, position)) is None:
            stored = _read_hash(self._redis, self._key)
            token = stored.pop(_TOKEN, b"")
            unsent = {name: value for name, value in self.packed.items() if stored.get(name) != value}
            token = self._send(unsent | dict.fromkeys(stored.keys() - self.packed, _GONE), token, position)
        self._token, self._sent_at = token, now

    def write_notes(self, notes: Mapping[str, Any]) -> None:
        readers = list(notes)
        for start in range(0, len(readers), _AT_ONCE):
            chunk = readers[start : start + _AT_ONCE]
            packed = (_GONE if notes[reader] is None else packing.pack(notes[reader]) for reader in chunk)
            touched = [self._names.notes(self._publisher, reader) for reader in chunk]
            self._fenced(self._note, touched, [self._owner, *packed])

    def withdraw(self) -> None:
        """Removes the lists of a recommender that is no longer in use."""
        self.packed, self._token = {}, None
        self.write({}, 0)
        self._send({}, self._token or b"", None)
        self._token = None

    def _send(self, unsent: dict[str, bytes], token: bytes, position: int | None) -> bytes | None:
        touched = [self._key, self._names.owners, self._names.changes, self._names.marks]
        owner, items = encode((self._publisher, self._owner)), list(unsent.items())
        for start in range(0, len(items) or 1, _AT_ONCE):
            chunk = items[start : start + _AT_ONCE]
            news = encode((self._publisher, self._owner, dict(chunk)))
            expected, token = token, b"" if position is None else f"{position}:{token_hex(4)}".encode()
            fields = (part for item in chunk for part in item)
            if not self._fenced(self._publish, touched, [expected, token, owner, _LIFETIME, news, *fields]):
                return None
        return token

    def _fenced(self, script: Any, touched: list[str], arguments: list[Any]) -> Any:
        fence = (self.lease.unit.name, self.lease.token) if self.lease else ("", "")
        answer = script([self._names.leases, *touched], [*fence, *arguments])
        if answer == -1 and self.lease:
            self.lease.is_lost = True
            raise LeaseLost
        return answer


async def follow(redis: AsyncRedis, partition: int) -> AsyncIterator[ListUpdates | None]:
    """Yields a partition's lists whole, then None, then each change. Ends if changes were missed."""
    names = keys.OF[partition]
    async with asyncio.timeout(5):
        last: Any = await redis.hget(names.marks, "changed") or b"0-0"
        owners: Any = await redis.zrange(names.owners, 0, -1)
    for publisher, owner in map(_decode_owner, owners):
        lists, cursor = empty(owner), None
        while cursor != 0:
            async with asyncio.timeout(5):
                cursor, page = await redis.hscan(names.lists(publisher, owner), cursor or 0, count=_CHUNK)
            apply(lists, _unpack(owner, _by_name(page)))
        yield ListUpdates(publisher, owner, lists, True)
    yield None
    while True:
        async with asyncio.timeout(5):
            streams: Any = await redis.xread({names.changes: last}, count=16, block=2000)
            # A wiped Redis numbers its changes afresh, and lower if its clock has been put back.
            if not streams and _order(await redis.hget(names.marks, "changed") or last) < _order(last):
                return
        for id, entry in streams[0][1] if streams else ():
            if entry[b"previous"] != last:
                return
            publisher, owner, packed = _decode_news(entry[b"news"])
            yield ListUpdates(publisher, owner, _unpack(owner, packed), False)
            last = id


def _order(entry_id: Any) -> list[int]:
    return [*map(int, entry_id.split(b"-"))]


def standings(redis: Redis, publisher: str | None = None) -> list[ListStatus]:
    """Who has published, when, and how far into the stream."""
    with redis.pipeline(transaction=False) as pipeline:
        for names in keys.OF if publisher is None else [keys.of_publisher(publisher)]:
            pipeline.zrange(names.owners, 0, -1, withscores=True)
        owners = [(*_decode_owner(member), int(at)) for page in pipeline.execute() for member, at in page]
    owners = [each for each in owners if publisher in (None, each[0])]
    with redis.pipeline(transaction=False) as pipeline:
        for whose, owner, _ in owners:
            pipeline.hget(keys.of_publisher(whose).lists(whose, owner), _TOKEN)
        tokens = pipeline.execute()
    return sorted(
        ListStatus(*each, int(token.partition(b":")[0]))
        for each, token in zip(owners, tokens, strict=True)
        if token
    )


def read_shelf(redis: Redis, publisher: str) -> Shelf:
    """All that is published for one publisher, for tools that look once."""
    names = keys.of_publisher(publisher)
    owners = [standing.owner for standing in standings(redis, publisher)]
    stored = {owner: _read_hash(redis, names.lists(publisher, owner)) for owner in owners}
    return {owner: apply(empty(owner), _unpack(owner, packed)) for owner, packed in stored.items()}


def read_reader(
    redis: Redis, publisher: str, reader: str | None, now: int, page: str | None = None
) -> ReaderContext:
    """What a request from a page would learn now, without counting as a view. `now` is the wall clock."""
    names = keys.of_publisher(publisher)
    time = now + int(redis.hget(names.clocks, publisher) or 0)
    if reader is None:
        return ReaderContext(time, {}, {})
    read: Any = redis.zrange(names.history(publisher, reader), 0, -1, withscores=True)
    history = {article.decode(): int(at) for article, at in read}
    if page:
        history = with_view(history, page, time)
    notes: Any = redis.hgetall(names.notes(publisher, reader))
    return ReaderContext(time, history, unpack_notes([part for note in notes.items() for part in note]))


def _read_hash(redis: Redis, key: str) -> dict[str, bytes]:
    return _by_name(dict(redis.hscan_iter(key, count=_CHUNK)))


def _by_name(fields: Any) -> dict[str, bytes]:
    return {name.decode(): value for name, value in fields.items()}
