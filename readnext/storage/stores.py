"""Both stores, opened together for workers and tools."""

from typing import Self

from readnext.storage import formats
from readnext.storage.connect import open_mongo, open_redis
from readnext.storage.mongo.archive import Archive
from readnext.storage.mongo.erased_readers import ErasedReaders
from readnext.storage.mongo.snapshots import Snapshots
from readnext.storage.redis.histories import Histories
from readnext.storage.redis.leases import Leases
from readnext.storage.redis.service_registry import ServiceRegistry
from readnext.storage.redis.streams.store import Streams


class Stores:
    def __init__(self, redis_url: str, mongodb_url: str, may_scan: bool = False) -> None:
        self.redis = open_redis(redis_url, is_patient=may_scan)
        self.mongo = open_mongo(mongodb_url, may_scan)
        self.streams = Streams(self.redis)
        self.registry = ServiceRegistry(self.redis)
        self.archive = Archive(self.mongo)
        self.snapshots = Snapshots(self.mongo)
        self.leases = Leases(self.redis)
        self.histories = Histories(self.redis)
        self.erased_readers = ErasedReaders(self.redis, self.mongo)

    def check_formats(self) -> None:
        formats.check_redis(self.redis)
        formats.check_mongodb(self.mongo)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.redis.close()
        self.mongo.client.close()
