"""Archives what was acknowledged but is still on its way, for commands that must see all of it."""

from collections import defaultdict
from contextlib import closing

from readnext.feed.messages import Article
from readnext.gateway.ingest.spool import ARTICLES, Spool
from readnext.settings import Settings
from readnext.storage.mongo import erased_readers
from readnext.storage.mongo.publishers import SavedPublishers
from readnext.storage.redis import keys
from readnext.storage.redis.streams import appending
from readnext.storage.stores import Stores
from readnext.workers.jobs.archiver import Archiver

_BATCH = 200


def drain_spool(stores: Stores, settings: Settings) -> None:
    """Archives the data folder's spools, but for the files that a running gateway holds."""
    for name in ARTICLES, "spool":
        spool = Spool(settings.dir / name)
        spool.check_format()
        if spool.files():
            _drain(spool, stores, settings)


def _drain(spool: Spool, stores: Stores, settings: Settings) -> None:
    for partition, state in enumerate(stores.streams.partitions()):
        if state.rebuilt is None:  # Redis was wiped, and stamps need the publishers' clocks
            stores.streams.admit(partition, SavedPublishers(stores.mongo).load(partition))
    admission = appending.Admission(settings.publishers_per_partition, dict.fromkeys(settings.publishers, ""))
    archiver = Archiver(stores)
    with closing(spool.take()) as files:
        for deliveries in files:
            marks, by_partition = stores.erased_readers.times(), defaultdict(list)
            for delivery in deliveries:
                if not erased_readers.covers(marks, delivery.message, delivery.received):
                    by_partition[keys.partition_of(delivery.message.publisher)].append(delivery)
            for partition, own in by_partition.items():
                for start in range(0, len(own), _BATCH):
                    appending.append_blocking(stores.redis, partition, own[start : start + _BATCH], admission)
            archiver.drain()  # before the file is deleted
            for partition, own in by_partition.items():  # in case Redis lost them meanwhile
                articles = [delivery for delivery in own if type(delivery.message) is Article]
                appending.append_and_await_archive(stores.redis, partition, articles)
