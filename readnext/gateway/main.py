"""The gateway process."""

import asyncio
import gc
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from threading import Event

import uvloop

from readnext import process
from readnext.gateway.http.server import Server
from readnext.gateway.router import Router
from readnext.gateway.services import Services
from readnext.listening import listen
from readnext.settings import Settings
from readnext.storage import formats
from readnext.storage.connect import OUTAGES, open_redis
from readnext.storage.redis import keys
from readnext.storage.redis.service_registry import (
    BEAT_SECONDS,
    ServiceInstance,
    ServiceRegistry,
    proxy_warning,
)
from readnext.storage.redis.streams.store import Streams

_DRAIN_SECONDS = 0.25
_OUTAGE_SECONDS = 1
_LOADING_SECONDS = 30
_SPOOL_SECONDS = 3
_LINGER_SECONDS = 1.5
_USUAL_BACKLOG_BYTES = 3_000_000


def run(settings: Settings, address: str, pools: list[str]) -> None:
    stopping = process.begin("gateway")
    settings.check_recommenders()
    uvloop.run(_serve(settings, address, pools, stopping))


async def _serve(settings: Settings, address: str, pools: list[str], stopping: Event) -> None:
    services = Services(settings)
    intake, mirror = services.ingestor, services.cache
    intake.spool.check_format()
    intake.articles.spool.check_format()
    intake.unloaded = mirror.loading
    heart = _Heartbeat(services)
    patience = _OUTAGE_SECONDS
    with suppress(*OUTAGES):
        formats.check_redis(heart.redis)
        heart.look()
        patience = _LOADING_SECONDS
    tasks = [asyncio.create_task(mirror.run())]
    # Until it has the lists a gateway would rather not listen, so that NGINX sends its traffic to the others.
    try:
        await asyncio.wait_for(mirror.is_loaded.wait(), patience)
    except TimeoutError:
        process.log.warning("taking events, and refusing requests until Redis has given the lists")
    await services.recommendations.prepare()
    with suppress(*OUTAGES):
        await intake.connect()
        with suppress(TimeoutError):  # a long spool drains while the gateway serves
            await asyncio.wait_for(intake.drain(), _SPOOL_SECONDS)
        await intake.reconcile()
    listener, address = listen(address, settings)
    server = Server(Router(services).handle)
    await server.serve(listener)
    gc.freeze()  # or each full collection walks every module, in the middle of some reply
    tasks += [asyncio.create_task(_keep(step)) for step in (intake.connect, intake.drain, intake.reconcile)]

    await asyncio.to_thread(heart.run, ServiceInstance("gateway", pools, address), stopping)

    if not address.startswith("unix:"):  # until NGINX has let go: a host that is gone refuses nothing
        await asyncio.sleep(_LINGER_SECONDS)
    with suppress(TimeoutError):
        await asyncio.wait_for(server.drain(), 5)
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
    with suppress(*OUTAGES):
        await intake.connect()
        await intake.drain()
        async with asyncio.timeout(_SPOOL_SECONDS):
            await intake.articles.seal()
            while intake.articles.spool.holds_our_own():
                await intake.reconcile()
                await asyncio.sleep(0.05)
    if intake.spool.holds_our_own() or intake.articles.spool.holds_our_own():
        process.log.warning("messages stay in the spool, for the next gateway in %s", settings.dir)


async def _keep(step: Callable[[], Awaitable[None]]) -> None:
    while True:
        await asyncio.sleep(_DRAIN_SECONDS)
        try:
            await step()
        except OUTAGES:
            pass
        except Exception:
            process.log.exception("%s failed, and is tried again", step.__name__)
            await asyncio.sleep(1)


class _Heartbeat:
    """Tells NGINX of the gateway, and the gateway of the clocks and of how full the stores are."""

    def __init__(self, services: Services) -> None:
        self._services, self.redis = services, open_redis(services.settings.redis)
        self._roster, self._streams = ServiceRegistry(self.redis), Streams(self.redis)
        self._backlog = 0
        services.ingestor.admission.per_partition = services.settings.publishers_per_partition
        self._remember(services.clocks)

    def run(self, member: ServiceInstance, stopping: Event) -> None:
        intake = self._services.ingestor

        def beat() -> None:
            self.look()
            own = {"shed": intake.shed, "spool_files": len(intake.spool.files())}
            member.figures = dict(self._services.counters) | own
            self._look_for_proxy(member)
            self._roster.beat(member)

        with self.redis:
            process.repeat("the heartbeat", beat, BEAT_SECONDS, stopping)
            with suppress(*OUTAGES):
                self._roster.leave(member)

    def look(self) -> None:
        settings, intake = self._services.settings, self._services.ingestor
        try:
            partitions = self._streams.partitions()
            self._backlog = sum(partition.backlog for partition in partitions)
        finally:
            intake.is_thrifty = self._backlog > _USUAL_BACKLOG_BYTES
            backlog = self._backlog / 1e6 / settings.max_backlog_mb
            spooled = intake.spool.size() + intake.articles.spool.size()
            intake.limit(backlog, spooled / 1e6 / settings.max_spool_mb)
        # Until a wiped Redis has its clocks back, those known here stand in.
        known = self._services.clocks.items()
        clocks = {id: at for id, at in known if partitions[keys.partition_of(id)].rebuilt is None}
        for partition in partitions:
            clocks |= partition.clocks
        self._remember(clocks)

    def _look_for_proxy(self, member: ServiceInstance) -> None:
        if self._services.settings.feed_secret is None:  # then a proxy's calls are refused, with the reason
            return
        before, member.proxy = member.proxy, self._services.proxy_detector.check(time.monotonic())
        if member.proxy and not before:
            process.log.warning("%s", proxy_warning([member]))

    def _remember(self, clocks: dict[str, int | None]) -> None:
        self._services.clocks = clocks
        admitted = dict.fromkeys(self._services.settings.publishers) | clocks
        self._services.ingestor.admission.remembered = {
            id: "" if at is None else at for id, at in admitted.items()
        }
