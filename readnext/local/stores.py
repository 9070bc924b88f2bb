"""Redis and MongoDB in the data folder, on Unix sockets that only their owner can reach."""

import pickle
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from threading import Thread
from typing import Any

from readnext.errors import UserError
from readnext.local.locks import Locks
from readnext.local.programs import locate
from readnext.local.supervisor import BACKGROUND, ChildProcess, Supervisor
from readnext.operations.migrations import migrate
from readnext.process import private_folder
from readnext.settings import Settings
from readnext.storage.connect import OUTAGES, open_redis
from readnext.storage.formats import UnfinishedRestore
from readnext.storage.stores import Stores

_MAX_LOG_BYTES = 10_000_000
_COMPACT_SECONDS = 20
_START_SECONDS = 300
_HAS_ARCHIVE = "has-archive"
"""A file beside MongoDB's folder, since MongoDB would start as readily on an empty one."""


def store_processes(settings: Settings) -> list[ChildProcess]:
    """The servers for which the settings give no URL."""
    sockets, servers = private_folder(settings.sockets), []
    if not settings.redis_url:
        redis = {
            "port": "0",
            "unixsocket": sockets / "redis.sock",
            "dir": private_folder(settings.dir / "redis"),
            "save": "",
            "appendonly": "yes",
            # With "everysec", Redis holds writes back while a sync is slow, and a kill would lose them.
            "appendfsync": "no",
            "auto-aof-rewrite-min-size": "512mb",
            "rdbcompression": "no",  # a rewrite of the log then takes a third less of the CPU
            "stream-node-max-entries": "1",  # a node keeps, and saves, the bytes of its deleted entries
            "maxmemory": f"{round(1000 + 2 * settings.max_backlog_mb)}mb",
            "maxmemory-policy": "volatile-lru",  # evicts idle readers, never a stream
        }
        servers.append(_server("redis", "redis-server", redis, settings))
        servers[-1].before_stop = partial(_compact, settings)
    if not settings.mongodb_url:
        folder, mark = settings.dir / "mongodb", settings.dir / _HAS_ARCHIVE
        if mark.exists() and not (folder / "WiredTiger").exists():
            raise UserError(
                f"the archive is gone from {folder}: put it back, or delete {mark} to begin an empty one"
            )
        mongodb = {
            "bind_ip": sockets / "mongodb.sock",
            "nounixsocket": None,  # no second one in /tmp
            "dbpath": private_folder(folder),
            "wiredTigerCacheSizeGB": "0.25",
            "wiredTigerCollectionBlockCompressor": "zstd",  # half the default's size, for new collections
            "zstdDefaultCompressionLevel": "1",  # messages come out as small as at 6
            "setParameter": "diagnosticDataCollectionEnabled=false",
            "slowms": "60000",
            "quiet": None,
        }
        servers.append(_server("mongodb", "mongod", mongodb, settings))
    return servers


def await_stores(supervisor: Supervisor, settings: Settings, stores: Stores) -> None:
    supervisor.wait_until(stores.redis.ping, "Redis", 5 if settings.redis_url else 300)
    if not settings.mongodb_url:  # the driver would look only twice a second
        supervisor.wait_until(lambda: _is_listening(settings.sockets / "mongodb.sock"), "MongoDB")
        with suppress(OSError):  # a full disk must not stop the start
            (settings.dir / _HAS_ARCHIVE).touch()
    supervisor.wait_until(lambda: stores.mongo.command("ping"), "MongoDB", 5)


@contextmanager
def opened(settings: Settings, create: bool = False, to_restore: bool = False) -> Iterator[Stores]:
    """A system's stores, for a command that looks at them. If they are stopped, they run meanwhile."""
    with ExitStack() as stack:
        if not (settings.redis_url and settings.mongodb_url):
            if not (create or (settings.dir / "redis").exists() or (settings.dir / "mongodb").exists()):
                raise UserError(f"{settings.dir} holds no readnext data: name the data folder with --dir")
            stack.enter_context(_in_use(settings))
        stores = stack.enter_context(Stores(settings.redis, settings.mongodb, may_scan=True))
        try:
            with suppress(UnfinishedRestore) if to_restore else nullcontext():
                migrate(stores)
            yield stores
        except OUTAGES as error:
            if isinstance(error, OSError):
                raise
            raise UserError(f"a store did not answer: {str(error)[:200]}") from None


@contextmanager
def _in_use(settings: Settings) -> Iterator[None]:
    """Whoever runs the servers keeps them for us. The last command to leave waits until they have stopped."""
    locks, started = Locks(settings.dir), None
    try:
        with locks.users.share():
            give_up, log = time.monotonic() + _START_SECONDS, settings.dir / "logs" / "stores.log"
            while True:
                started = started or _start(settings, locks, log)
                if are_up(settings):
                    break
                if started and started.poll() is not None:
                    raise UserError((log.read_text().splitlines() or ["the stores were stopped"])[-1])
                if time.monotonic() > give_up:
                    raise UserError(f"the stores do not start: see {log.parent}")
                time.sleep(0.03)
            yield
    finally:
        if started:  # it may outlive this command
            Thread(target=started.wait, daemon=True).start()
        while locks.on_demand.is_held() and not locks.users.is_shared():
            time.sleep(0.03)


def _start(settings: Settings, locks: Locks, log: Path) -> "subprocess.Popen[bytes] | None":
    """Starts the servers unless someone runs them, in a process that does not end with this one."""
    with locks.on_demand.share() as on_demand:
        if not (servers := locks.servers.take()):
            return None
        with servers:
            store_processes(settings)  # installs what is missing, where the user sees it
            with log.open("wb") as output, TemporaryFile() as given:
                pickle.dump(settings, given)
                given.seek(0)
                return subprocess.Popen(
                    [sys.executable, "-P", "-m", "readnext.local.on_demand"],
                    stdin=given,
                    stdout=output,
                    stderr=output,
                    pass_fds=(servers.fileno(), on_demand.fileno()),
                    process_group=0,
                )


def are_up(settings: Settings) -> bool:
    """False only while they start. Any other fault is for the command to meet and report."""
    if not (settings.mongodb_url or _is_listening(settings.sockets / "mongodb.sock")):
        return False
    if settings.redis_url:
        return True
    with suppress(*OUTAGES), open_redis(settings.redis) as redis:
        return _is_listening(settings.sockets / "redis.sock") and not redis.info("persistence")["loading"]
    return True


def _compact(settings: Settings) -> None:
    """Redis starts by replaying its log of changes, which a busy minute makes several seconds long."""
    give_up = time.monotonic() + _COMPACT_SECONDS
    with suppress(*OUTAGES), open_redis(settings.redis) as redis:
        log = redis.info("persistence")
        if not log["loading"] and log["aof_current_size"] - log["aof_base_size"] > _MAX_LOG_BYTES:
            redis.bgrewriteaof()
            while redis.info("persistence")["aof_rewrite_in_progress"] and time.monotonic() < give_up:
                time.sleep(0.05)


def _server(name: str, program: str, options: dict[str, Any], settings: Settings) -> ChildProcess:
    log = private_folder(settings.dir / "logs") / f"{name}.log"
    if log.exists() and log.stat().st_size > _MAX_LOG_BYTES:
        log.replace(log.with_suffix(".old"))
    arguments = [word for key, value in options.items() for word in (f"--{key}", value) if word is not None]
    niceness = BACKGROUND if name == "mongodb" else 0
    return ChildProcess(name, [locate(program), *arguments], log, niceness=niceness)


def _is_listening(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(path)) == 0
