"""Carries out the erasures asked for through the API."""

from collections.abc import Callable, Collection

from readnext.process import log
from readnext.settings import Settings
from readnext.storage.mongo.erasure_requests import ErasureRequests
from readnext.storage.redis import keys
from readnext.storage.stores import Stores
from readnext.workers.erasure import forget_pending


class ErasureJob:
    """When one request is due, all of its publisher's go with it, so that the models learn again once."""

    def __init__(self, stores: Stores, settings: Settings, partitions: Callable[[], Collection[int]]) -> None:
        self._requests, self._settings, self._partitions = ErasureRequests(stores.mongo), settings, partitions

    def step(self) -> None:
        for publisher in self._requests.publishers_due():
            if keys.partition_of(publisher) in self._partitions():
                with Stores(self._settings.redis, self._settings.mongodb, may_scan=True) as stores:
                    count = forget_pending(stores, self._settings, publisher)
                log.info("requests for erasure carried out at %r: %d", publisher, count)
