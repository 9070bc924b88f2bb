"""Archives what was acknowledged but is still on its way, for commands that must see all of it."""

from readnext.gateway.ingest.reconciler import FILES_AT_ONCE, Reconciler
from readnext.gateway.ingest.spool import FOLDERS, Spool
from readnext.settings import Settings
from readnext.storage.mongo.publishers import SavedPublishers
from readnext.storage.redis import shards
from readnext.storage.redis.streams import appending
from readnext.storage.stores import Stores
from readnext.workers.jobs.archiver import Archiver


def drain_spool(stores: Stores, settings: Settings) -> None:
    """Archives the data folder's spools, but for the files that a running gateway holds."""
    for name in FOLDERS:
        spool = Spool(settings.dir / name)
        spool.check_format()
        if spool.files():
            _drain(spool, stores, settings)


def _drain(spool: Spool, stores: Stores, settings: Settings) -> None:
    for partition, state in stores.streams.reachable().items():
        if state.rebuilt is None:  # Redis was wiped, and stamps need the publishers' clocks
            stores.streams.admit(partition, SavedPublishers(stores.mongo).load(partition))
    admission = appending.Admission(settings.publishers_per_partition, dict.fromkeys(settings.publishers, ""))
    reconciler = Reconciler(stores.redis, spool, admission, lambda _: stores.erased_readers.times())
    archiver, paths = Archiver(stores, lambda: shards.reachable(stores.redis)), spool.files()
    for start in range(0, len(paths), FILES_AT_ONCE):
        reconciler.check(some := paths[start : start + FILES_AT_ONCE])
        archiver.drain()
        reconciler.check(some)
