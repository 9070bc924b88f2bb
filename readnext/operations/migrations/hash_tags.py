"""Format 1 had the hash tags `{0}` to `{15}`, which fell unevenly on a cluster's shards."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from readnext.storage.connect import Redis
from readnext.storage.redis import keys, scripts
from readnext.storage.redis.service_registry import ServiceInstance, ServiceRegistry
from readnext.storage.stores import Stores

_CHUNK = 500
_STREAM_CHUNK = 100  # an entry may take a megabyte
_OLD_KEY = re.compile(rb"readnext1:\{(\d+)\}:(moving:)?(.*)", re.DOTALL)
_FENCED = ("stream", "marks", "clocks", "recent", "leases")
"""A string is left under each of these names. An older gateway then spools, and an older worker stops."""
_DROPPED = (b"leases", b"changes", b"article_entries", b"article_order")

_FENCE = scripts.prepare("""#!lua flags=allow-oom
for at = 1, #KEYS, 2 do
  local kind = redis.call('TYPE', KEYS[at]).ok
  if kind ~= 'none' and kind ~= 'string' then redis.call('RENAME', KEYS[at], KEYS[at + 1]) end
  redis.call('SET', KEYS[at], 'moved to format 2')
end
""")
_APPEND = scripts.prepare("""
local at = 1
while at <= #ARGV do
  local last = at + 1 + 2 * ARGV[at + 1]
  redis.call('XADD', KEYS[1], ARGV[at], unpack(ARGV, at + 2, last))
  at = last + 1
end
""")


def older_processes(redis: Redis) -> list[ServiceInstance]:
    return ServiceRegistry(redis, lambda _: "readnext1:roster").confirmed_members()


def move_keys(stores: Stores) -> None:
    """Each key is deleted once its copy is whole, so Redis needs little more room."""
    redis = stores.redis
    if not any(redis.exists(*(_old(at, name) for name in _FENCED)) for at in range(keys.PARTITIONS)):
        return
    if redis.type(_old(0, "leases")) != b"string":
        _clear_new_keys(redis)
    for partition in range(keys.PARTITIONS):
        names = [_old(partition, stage + name) for name in _FENCED for stage in ("", "moving:")]
        redis.eval(_FENCE, len(names), *names)
    for chunk in _scan(redis, "readnext1:*"):
        _move_chunk(redis, chunk)
    stores.erased_readers.publish()


def _old(partition: int, name: str) -> str:
    return f"readnext1:{{{partition}}}:{name}"


def _scan(redis: Redis, pattern: str) -> Iterator[list[bytes]]:
    found = redis.scan_iter(pattern, count=_CHUNK)
    while chunk := list(islice(found, _CHUNK)):
        yield chunk


def _clear_new_keys(redis: Redis) -> None:
    """A gateway that started in an outage may have appended too early. Its spool has those messages still."""
    leases = {names.leases.encode() for names in keys.OF}
    for chunk in _scan(redis, keys.PATTERN):
        if stale := set(chunk) - leases:
            redis.unlink(*stale)


def _move_chunk(redis: Redis, chunk: list[bytes]) -> None:
    moves, done = {}, []
    for old in chunk:
        if not (match := _OLD_KEY.fullmatch(old)):
            done.append(old)
        elif match[2] or match[3].decode(errors="replace") not in _FENCED:
            done.append(old)
            new = keys.OF[int(match[1])].prefix.encode() + match[3]
            if match[3] == b"stream":
                _move_stream(redis, old, new)
            elif match[3] == b"readers":
                _move_sorted_set(redis, old, new)
            elif match[3] not in _DROPPED:
                moves[old] = new
    with redis.pipeline(transaction=False) as pipeline:
        for old in moves:
            pipeline.pttl(old)
            pipeline.dump(old)
        found = pipeline.execute()
        for new, lifetime, value in zip(moves.values(), found[::2], found[1::2], strict=True):
            if value and lifetime:
                pipeline.restore(new, max(lifetime, 0), value, replace=True)
        pipeline.execute()
    if done:
        redis.unlink(*done)


def _move_stream(redis: Any, old: bytes, new: bytes) -> None:
    """By pages, since a backlog may be larger than a command can be. The entries keep their ids."""
    while True:
        last = redis.xrevrange(new, count=1)
        if last:
            redis.xtrim(old, minid=last[0][0], approximate=False)
        if not (page := redis.xrange(old, b"(" + last[0][0] if last else "-", count=_STREAM_CHUNK)):
            break
        # In one script, so that no entry is added after one that was refused.
        words = (word for id, fields in page for word in (id, len(fields), *chain(*fields.items())))
        redis.eval(_APPEND, 1, new, *words)
    if not redis.exists(new) and (empty := redis.dump(old)):
        redis.restore(new, 0, empty)


def _move_sorted_set(redis: Any, old: bytes, new: bytes) -> None:
    while page := dict(redis.zrange(old, 0, 10 * _CHUNK, withscores=True)):
        redis.zadd(new, page)
        redis.zrem(old, *page)
