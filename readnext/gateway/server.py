"""The gateway process."""

import asyncio
import gc
from contextlib import suppress
from threading import Event, Thread

import uvloop

from readnext import process
from readnext.gateway.http import Server
from readnext.gateway.routes import Router
from readnext.gateway.services import Services
from readnext.listening import listen
from readnext.settings import Settings
from readnext.storage.connect import OUTAGES, open_redis
from readnext.storage.roster import BEAT_SECONDS, Member, Roster
from readnext.storage.streams import Streams

_DRAIN_SECONDS = 0.1


def run(settings: Settings, address: str, pools: list[str]) -> None:
    stopping = process.begin("gateway")
    settings.check_recommenders()
    uvloop.run(_serve(settings, address, pools, stopping))


async def _serve(settings: Settings, address: str, pools: list[str], stopping: Event) -> None:
    services = Services(settings)
    mirroring = asyncio.create_task(services.mirror.run())
    # Until it has the lists a gateway does not listen, and NGINX sends its traffic to the others.
    waited = 0
    while not services.mirror.is_loaded.is_set():
        if stopping.wait(0):
            return
        if (waited := waited + 1) == 250:
            process.log.warning("waiting for Redis")
        await asyncio.sleep(0.02)
    with suppress(*OUTAGES):
        await services.intake.connect()
    listener, address = listen(address, settings)
    server = Server(Router(services))
    await server.serve(listener)
    gc.freeze()  # or each full collection walks every module, in the middle of some reply
    heart = Thread(target=_beat, args=(services, Member("gateway", pools, address), stopping))
    heart.start()

    while not stopping.is_set():
        await asyncio.sleep(_DRAIN_SECONDS)
        with suppress(*OUTAGES):
            await services.intake.drain()

    with suppress(TimeoutError):
        await asyncio.wait_for(server.drain(), 5)
    with suppress(*OUTAGES):
        await services.intake.drain()
    mirroring.cancel()
    await asyncio.to_thread(heart.join)


def _beat(services: Services, member: Member, stopping: Event) -> None:
    with open_redis(services.settings.redis) as redis:
        roster, streams = Roster(redis), Streams(redis)

        def beat() -> None:
            member.figures = dict(services.desk.figures, spool_files=len(services.intake.spool.files()))
            roster.beat(member)
            services.desk.clocks = streams.clocks()

        process.repeat("the heartbeat", beat, BEAT_SECONDS, stopping)
        with suppress(*OUTAGES):
            roster.leave(member)
