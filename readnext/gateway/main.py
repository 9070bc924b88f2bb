"""The gateway process."""

import asyncio
import gc
from collections.abc import Awaitable, Callable
from contextlib import suppress
from threading import Event

import uvloop

from readnext import process
from readnext.gateway.heartbeat import Heartbeat
from readnext.gateway.http.server import Server
from readnext.gateway.routes import router
from readnext.gateway.services import Services
from readnext.listening import listen
from readnext.settings import Settings
from readnext.storage.connect import OUTAGES, open_redis
from readnext.storage.redis.service_registry import ServiceInstance

_DRAIN_SECONDS = 0.25
_OUTAGE_SECONDS = 1
_LOADING_SECONDS = 30
_SPOOL_SECONDS = 3
_DEREGISTER_SECONDS = 1.5


def run(settings: Settings, address: str, pools: list[str]) -> None:
    stopping = process.begin("gateway")
    settings.check_recommenders()
    uvloop.run(_serve(settings, address, pools, stopping))


async def _serve(settings: Settings, address: str, pools: list[str], stopping: Event) -> None:
    services = Services(settings)
    ingestor, cache = services.ingestor, services.cache
    for spool in ingestor.spools:
        spool.check_format()
    heartbeat = Heartbeat(services, redis := open_redis(settings.redis))
    timeout = _OUTAGE_SECONDS
    with suppress(*OUTAGES):
        heartbeat.poll()
        timeout = _LOADING_SECONDS
    tasks = [asyncio.create_task(cache.run())]
    # Until it has the lists a gateway would rather not listen, so that NGINX sends its traffic to the others.
    try:
        await asyncio.wait_for(cache.is_loaded.wait(), timeout)
    except TimeoutError:
        process.log.warning("taking events, and refusing requests until Redis has given the lists")
    await services.recommendations.prepare()
    with suppress(*OUTAGES):
        if timeout == _OUTAGE_SECONDS and cache.is_loaded.is_set():  # Redis has come back meanwhile
            heartbeat.poll()
        await ingestor.connect()
        await ingestor.take_over()
    listener, address = listen(address, settings)
    server = Server(router(services).handle)
    await server.serve(listener)
    gc.freeze()  # or each full collection walks every module, in the middle of some reply
    tasks += [asyncio.create_task(_repeat(step)) for step in (ingestor.connect, ingestor.reconcile)]

    with redis:
        await asyncio.to_thread(heartbeat.run, ServiceInstance("gateway", pools, address), stopping)

    if not address.startswith("unix:"):  # until NGINX has let go: a host that is gone refuses nothing
        await asyncio.sleep(_DEREGISTER_SECONDS)
    with suppress(TimeoutError):
        await asyncio.wait_for(server.drain(), 5)
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
    with suppress(*OUTAGES):
        async with asyncio.timeout(_SPOOL_SECONDS):
            while any(spool.has_own_files() for spool in ingestor.spools):
                await ingestor.reconcile(is_last=True)
                await asyncio.sleep(0.05)
    if any(spool.has_own_files() for spool in ingestor.spools):
        process.log.warning("messages stay in the spool, for the next gateway in %s", settings.dir)


async def _repeat(step: Callable[[], Awaitable[None]]) -> None:
    while True:
        await asyncio.sleep(_DRAIN_SECONDS)
        try:
            await step()
        except OUTAGES:
            pass
        except Exception:
            process.log.exception("%s failed, and is tried again", step.__name__)
            await asyncio.sleep(1)
