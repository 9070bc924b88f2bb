"""Runs the whole system in the foreground."""

import os
import shutil
import socket
from collections.abc import Callable
from contextlib import suppress
from io import FileIO
from pathlib import Path
from threading import Event, Timer

from readnext import process
from readnext.cores import usable_cores
from readnext.errors import UserError, summary
from readnext.local.locks import Locks, stop_when_unused
from readnext.local.programs import locate
from readnext.local.readiness import Readiness
from readnext.local.stores import are_up, await_stores, store_processes
from readnext.local.supervisor import BACKGROUND, ChildProcess, Supervisor
from readnext.nginx.config import POOLS
from readnext.operations.migrations import migrate
from readnext.settings import Settings
from readnext.storage.stores import Stores

# Their duties and niceness. The catalogue is kept apart from the models, so that no model can delay a
# withdrawal, and gives way less than the statistics. Late models cost hits, and can sample if need be.
_WORKERS = {("archive", "catalogue"): 5, ("models",): 0, ("statistics",): BACKGROUND}


def run(
    settings: Settings, config: Path | None, on_ready: Callable[[Supervisor], None] | None = None
) -> None:
    stopping = process.begin("up")
    locks = Locks(settings.dir)
    with _claim(settings, locks, stopping), Supervisor(stopping) as supervisor:
        try:
            _start(settings, config, supervisor)
            if on_ready:
                on_ready(supervisor)
            supervisor.keep_alive()
        finally:
            supervisor.stop(keep=1)  # the stores
            stopping.set()
            if locks.users.is_held() and are_up(settings):  # or they are waiting to start their own
                stopping.clear()
                process.log.info("the stores stop once the commands that use them end, or at another Ctrl-C")
            stop_when_unused(supervisor, locks.users)
        shutil.rmtree(settings.sockets, ignore_errors=True)


def _claim(settings: Settings, locks: Locks, stopping: Event) -> FileIO:
    """Waits for the commands that began on the stopped system, since one may be restoring it."""
    has_said = False
    while not (lock := locks.servers.take()):
        is_on_demand = locks.on_demand.is_held()
        if is_on_demand and not has_said:
            process.log.info("waiting for the commands that are using %s", settings.dir)
            has_said = True
        if stopping.wait(0.05):
            raise SystemExit(0)
        if not is_on_demand and locks.servers.is_held() and not locks.on_demand.is_held():
            raise UserError(f"{settings.dir} is in use by another readnext: stop it, or choose another --dir")
    return lock


def _start(settings: Settings, config: Path | None, supervisor: Supervisor) -> None:
    if reason := why_cannot_listen(settings):
        raise UserError(f"cannot listen on port {settings.port}: {reason}; choose another --port")
    _prepare_recommenders(settings)
    locate("nginx")
    for library in ("OMP", "OPENBLAS"):  # the processes are the parallelism
        os.environ.setdefault(f"{library}_NUM_THREADS", "1")

    def role(name: str, *arguments: str, niceness: int = 0) -> ChildProcess:
        where = ["--dir", str(settings.dir), *(["--config", str(config)] if config else [])]
        return ChildProcess(name, [*process.COMMAND, *arguments, *where], niceness=niceness)

    workers = [
        role(f"the {' and '.join(duties)} worker", "worker", *duties, niceness=niceness)
        for duties, niceness in _WORKERS.items()
    ]
    gateways = []
    for n, pools in enumerate(share_pools(settings.gateways, usable_cores()), 1):
        options = f"--listen=unix:{settings.sockets}/gateway{n}.sock", *(f"--pool={pool}" for pool in pools)
        gateways.append(role(f"gateway {n}", "gateway", *options))
    dashboard = role("the dashboard", "dashboard", f"--listen=unix:{settings.sockets}/dashboard.sock")
    supervisor.start(store_processes(settings))
    with Stores(settings.redis, settings.mongodb, may_scan=True) as stores:
        await_stores(supervisor, settings, stores)
        migrate(stores)
        readiness = Readiness(supervisor, settings, stores)
        supervisor.start(workers)
        supervisor.start([*gateways, dashboard])
        children = [*workers, *gateways, dashboard]
        supervisor.wait_until(lambda: _have_joined(children, stores), "a gateway or worker")
        readiness.await_safety()
        supervisor.start([role("nginx", "nginx", f"--port={settings.port}")])
        supervisor.wait_until(lambda: _is_listening(settings), "NGINX")
        rebuilding = readiness.await_lists()
    feed = "/orp/SECRET (with your feed_secret)" if settings.feed_secret else "/orp"
    print(f"readnext is ready, with its data in {settings.dir}", flush=True)
    print(f"  ORP feed:  {settings.url}{feed}", flush=True)
    print(f"  Dashboard: {settings.url}/", flush=True)
    if rebuilding:
        print(f"  Still being rebuilt, as `readnext status` shows: {summary(rebuilding)}", flush=True)


def _prepare_recommenders(settings: Settings) -> None:
    """Once, here, or every process would compile the same code at the same time."""
    # That takes a second even when all is compiled, so it is skipped if this installation has done it.
    publishers = settings, *settings.publishers.values()
    named = [(each.recommender, each.fallback, each.filter_background) for each in publishers]
    mark, done = settings.dir / "prepared", repr((named, __file__, Path(__file__).stat().st_mtime_ns))
    if mark.exists() and mark.read_text() == done:
        return
    notice = Timer(4, process.log.info, ["compiling the recommenders, which only a first start needs"])
    notice.start()
    try:
        settings.check_recommenders()
    finally:
        notice.cancel()
    with suppress(OSError):  # a full disk must not stop the start
        mark.write_text(done)


def share_pools(gateways: int, cores: int) -> list[tuple[str, ...]]:
    """Requests get gateways of their own. But on two cores one busy process does more than two in turns."""
    if gateways == 1:
        return [POOLS]
    if gateways == 2:
        return [("requests", "events"), ("items",)] if cores <= 2 else [("requests",), ("events", "items")]
    return [("items",), *((("requests",), ("events",))[n % 2] for n in range(gateways - 1))]


def why_cannot_listen(settings: Settings) -> str | None:
    family = socket.AF_INET6 if ":" in settings.address else socket.AF_INET
    try:
        socket.create_server((settings.address, settings.port), family=family).close()
    except OSError as error:
        return os.strerror(error.errno or 0).lower()
    return None


def _have_joined(children: list[ChildProcess], stores: Stores) -> bool:
    return {child.popen.pid for child in children} <= {member.pid for member in stores.registry.members()}


def _is_listening(settings: Settings) -> bool:
    socket.create_connection((settings.address, settings.port), timeout=1).close()
    return True
