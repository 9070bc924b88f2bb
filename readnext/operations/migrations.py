"""Brings stored data of an older format up to this version's."""

import sys
from collections.abc import Callable, Mapping

from readnext.errors import UserError
from readnext.storage import formats
from readnext.storage.redis.leases import WorkUnit
from readnext.storage.stores import Stores

MIGRATIONS: Mapping[int, Callable[[Stores], None]] = {}
"""By the format that each leads to: one for every number from 2 to `formats.MONGODB`.

One that is interrupted runs again from its start, so it must be idempotent. One that changes the format of
Redis ends by setting `keys.FORMAT_KEY`. After a restore, Redis holds only the backup's filtering profiles.
"""

_UNIT = WorkUnit("the migrations", 0)


def migrate(stores: Stores) -> None:
    """Returns once the data is current, by this process's work or another's. Refuses newer data."""
    if formats.of_mongodb(stores.mongo) < formats.MONGODB:
        with stores.leases.exclusive(_UNIT) as lease:
            while (found := formats.of_mongodb(stores.mongo)) < formats.MONGODB:
                if running := stores.registry.confirmed_members():
                    raise UserError(
                        f"the data must be migrated from format {found}, but a {running[0].role} is running "
                        f"on {running[0].host}: stop readnext on every host, then run `readnext migrate`"
                    )
                print(f"Migrating the data to format {found + 1}.", file=sys.stderr, flush=True)
                MIGRATIONS[found + 1](stores)
                stores.leases.renew([lease])
                if lease.is_lost:
                    raise UserError("another process has taken the migration over: run the command again")
                formats.set_mongodb(stores.mongo, found + 1)
    stores.check_formats()
