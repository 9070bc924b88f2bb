"""Registers the gateway, so that NGINX finds it, and reads the publishers' clocks and the backlog."""

import asyncio
import time
from contextlib import suppress
from threading import Event

from readnext import process
from readnext.gateway.services import Services
from readnext.storage import formats
from readnext.storage.connect import OUTAGES, Redis
from readnext.storage.redis import service_registry, shards
from readnext.storage.redis.service_registry import BEAT_SECONDS, ServiceInstance, ServiceRegistry
from readnext.storage.redis.streams.store import Streams


class Heartbeat:
    """It runs in a thread, so it hands what it reads to the event loop, where each owner applies it."""

    def __init__(self, services: Services, redis: Redis) -> None:
        self._services, self._ingestor = services, services.ingestor
        self._registry, self._streams = ServiceRegistry(redis), Streams(redis)
        self._loop = asyncio.get_running_loop()
        self._redis, self._backlog = redis, 0
        self._has_checked_format = False
        self._ingestor.suspend("Redis has not told its format")  # it may be waiting for a migration

    def run(self, instance: ServiceInstance, stopping: Event) -> None:
        process.repeat("the heartbeat", lambda: self._beat(instance), BEAT_SECONDS, stopping)
        with suppress(*OUTAGES):
            self._registry.leave(instance)

    def poll(self) -> None:
        lost: set[int] = set()
        try:
            if not self._has_checked_format:
                formats.check_redis(self._redis)
                self._has_checked_format = True
                self._ingestor.suspend("")
            partitions = self._streams.reachable()
            self._backlog = sum(partition.backlog for partition in partitions.values())
            lost = {*shards.ALL} - partitions.keys()
            self._loop.call_soon_threadsafe(self._ingestor.clocks.update, partitions)
        finally:  # the spool fills just when Redis does not answer
            spooled = sum(spool.size() for spool in self._ingestor.spools)
            self._loop.call_soon_threadsafe(self._ingestor.set_backpressure, self._backlog, spooled, lost)

    def _beat(self, instance: ServiceInstance) -> None:
        self.poll()
        services, ingestor = self._services, self._ingestor
        instance.figures = dict(services.counters)
        instance.figures |= {"shed": ingestor.shed, "spool_files": len(ingestor.spool.overdue())}
        if services.settings.feed_secret is not None:  # or a proxy's calls are refused, with the reason
            before, instance.proxy = instance.proxy, services.proxy_detector.check(time.monotonic())
            if instance.proxy and not before:
                process.log.warning("%s", service_registry.proxy_warning([instance]))
        self._registry.beat(instance)
