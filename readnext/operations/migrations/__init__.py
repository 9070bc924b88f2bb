"""Brings stored data of an older format up to this version's."""

import sys
from collections.abc import Callable, Mapping

from readnext.errors import UserError
from readnext.operations.migrations import filter_keys, hash_tags
from readnext.storage import formats, versions
from readnext.storage.redis import keys
from readnext.storage.redis.leases import WorkUnit
from readnext.storage.stores import Stores


def _to_format_2(stores: Stores) -> None:
    if stores.redis.get(keys.FORMAT_KEY) == b"1":  # from now on, neither version starts
        stores.redis.mset({keys.FORMAT_KEY: 2, keys.MIGRATING: 1})
    hash_tags.move_keys(stores)
    filter_keys.from_redis(stores)
    stores.redis.delete(keys.MIGRATING)


MIGRATIONS: Mapping[int, Callable[[Stores], None]] = {2: _to_format_2}
"""By the format that each leads to: one for every number from 2 to `formats.MONGODB`.

One that is interrupted runs again from its start, so it must be idempotent. Either store may be current
already. After a restore, Redis is empty.
"""

_UNIT = WorkUnit("the migrations", 0)


def migrate(stores: Stores) -> None:
    """Returns once the data is current, by this process's work or another's. Refuses newer data."""
    versions.check_redis(stores.redis)
    versions.check_mongodb(stores.mongo)
    if _oldest(stores) < formats.MONGODB:
        with stores.leases.exclusive(_UNIT) as lease:
            for found in range(_oldest(stores), formats.MONGODB):
                if running := stores.registry.confirmed_members() or hash_tags.older_processes(stores.redis):
                    raise UserError(
                        f"the data must be migrated from format {found}, but a {running[0].role} is running "
                        f"on {running[0].host}: stop readnext on every host, then run `readnext migrate`"
                    )
                print(f"Migrating the data to format {found + 1}.", file=sys.stderr, flush=True)
                MIGRATIONS[found + 1](stores)
                stores.leases.renew([lease])
                if lease.is_lost:
                    raise UserError("another process has taken the migration over: run the command again")
                formats.set_mongodb(stores.mongo, max(found + 1, formats.of_mongodb(stores.mongo)))
    stores.check_formats()


def _oldest(stores: Stores) -> int:
    mongodb, redis = formats.of_mongodb(stores.mongo), formats.of_redis(stores.redis)
    formats.refuse_newer("the data in Redis", redis, keys.FORMAT)
    formats.refuse_newer("the data in MongoDB", mongodb, formats.MONGODB)
    return min(mongodb, redis) if redis < keys.FORMAT else mongodb
