"""The fault matrix: two hosts and replicated stores under steady traffic, hurt in one way after another."""

import signal
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from threading import Event
from typing import NamedTuple

import psutil
from msgspec import Struct

from readnext.durations import SECOND
from readnext.gateway.ingest.spool import ARTICLES
from readnext.lab.drills import hosts
from readnext.lab.drills.audit import PUBLISHERS, Account, Audit
from readnext.lab.drills.fleet import Fleet
from readnext.lab.drills.servers import Servers, until
from readnext.lab.load.sender import send
from readnext.local.supervisor import ChildProcess
from readnext.recommenders import registry
from readnext.serving.reply import CARDS
from readnext.storage import health
from readnext.storage.connect import OUTAGES
from readnext.storage.redis import lists
from readnext.storage.redis.service_registry import LIFETIME
from readnext.workers.jobs.statistics import STATISTICS

_PAST_A_LEASE = LIFETIME / SECOND + 2


class Outcome(Struct):
    fault: str
    may_lose: bool
    account: Account
    stale_seconds: float
    """The longest that any list went unpublished."""
    lists_are_right: bool | None
    """None after a fault that may lose messages, since the models may have learned from those."""

    @property
    def is_broken(self) -> bool:
        """Whether a promise was."""
        account = self.account
        is_exact = account.replies == account.replies_counted and account.clicks <= account.clicks_counted
        is_exact &= account.clicks_counted <= account.clicks + account.unacknowledged
        is_whole = is_exact and not account.lost and self.lists_are_right is not False
        return bool(account.doubled) or not (is_whole or self.may_lose)


class Fault(NamedTuple):
    name: str
    inflict: Callable[["Testbed"], None]
    """Returns once it has been put right."""
    may_lose: bool = False
    needs_root: bool = False
    is_in_short: bool = True


class Testbed:
    """Hosts a and b have a gateway and a worker each. All else is at the hub, with two NGINX."""

    def __init__(self, stack: ExitStack, folder: Path, is_isolated: bool, recommender: str) -> None:
        # Children end with the thread that started them, and this one lasts.
        self.aside = stack.enter_context(ThreadPoolExecutor(1))
        make_disk = hosts.mount_disk if is_isolated else Path.mkdir
        stack.callback(hosts.unmount_disks, folder)
        self.servers = stack.enter_context(Servers(folder, hosts.HUB if is_isolated else "127.0.0.1"))
        mongodb = self.aside.submit(self.servers.start_replica_set)
        redis = self.servers.start_sentinel(make_disk)
        stores = {"redis_url": redis, "mongodb_url": mongodb.result()}
        self.fleet = fleet = stack.enter_context(Fleet(folder, recommender=recommender, **stores))
        self.hosts = {}
        for number, name in enumerate("ab"):
            make_disk(folder / name)
            address, prefix = "127.0.0.1", []
            if is_isolated:
                host = self.hosts[name] = hosts.Host(number)
                stack.callback(host.close)
                address, prefix = host.address, host.prefix
            fleet.start(
                f"gateway-{name}", "gateway", f"--listen={address}:0", on=prefix, folder=folder / name
            )
            fleet.start(f"worker-{name}", "worker", on=prefix, folder=folder / name)
            fleet.start_nginx(f"nginx-{name}")
        fleet.start("dashboard", "dashboard")
        fleet.await_parts()

    def kill(self, part: ChildProcess, seconds: float) -> None:
        part.kill()
        time.sleep(seconds)
        part.start()


def _killing(name: str, seconds: float) -> Callable[[Testbed], None]:
    return lambda ground: ground.kill(ground.fleet.parts[name], seconds)


def _pause_worker(ground: Testbed) -> None:
    worker = ground.fleet.parts["worker-b"].child
    worker.send_signal(signal.SIGSTOP)
    time.sleep(_PAST_A_LEASE + 1)
    worker.send_signal(signal.SIGCONT)


def _kill_nginx(ground: Testbed) -> None:
    [master] = psutil.Process(ground.fleet.parts["nginx-a"].child.pid).children()
    for victim in (*master.children(), master):
        victim.kill()
    time.sleep(1)
    ground.kill(ground.fleet.parts["nginx-a"], 1)


def _restart_in_turn(ground: Testbed) -> None:
    ground.fleet.configure(deadline="60ms")
    for name in ("gateway-a", "worker-a", "gateway-b", "worker-b"):
        part = ground.fleet.parts[name]
        part.child.terminate()
        part.await_end()
        part.start()
        ground.fleet.await_parts()


def _kill_redis(ground: Testbed) -> None:
    """The replica too, so that the primary comes back from its own file."""
    servers = ground.servers
    port = servers.redis_primary()
    [replica] = [part for other, part in servers.redis.items() if other != port]
    replica.kill()
    ground.kill(servers.redis[port], 1)
    until(lambda: servers.ask(port, "PING"), "Redis")
    replica.start()


def _fail_over(ground: Testbed) -> None:
    servers = ground.servers
    until(servers.can_fail_over, "the sentinels")
    servers.redis[port := servers.redis_primary()].kill()
    until(lambda: servers.redis_primary() != port, "a failover")
    servers.redis[port].start()


def _force_election(ground: Testbed) -> None:
    primary = ground.servers.mongodb[until(ground.servers.mongodb_primary, "MongoDB")]
    primary.kill()
    until(ground.servers.mongodb_primary, "an election")
    primary.start()


def _cut_off(ground: Testbed) -> None:
    with ground.hosts["a"].cut_off():
        time.sleep(_PAST_A_LEASE)


def _fill_spools_disk(ground: Testbed) -> None:
    with hosts.full(ground.fleet.folder / "a"):
        time.sleep(2)


def _fill_redis_disk(ground: Testbed) -> None:
    until(ground.servers.can_fail_over, "the sentinels")
    with hosts.full(ground.fleet.folder / f"redis-{ground.servers.redis_primary()}"):
        time.sleep(5)
    until(ground.servers.is_replicated, "Redis's replica")


def _wipe(ground: Testbed) -> None:
    ground.servers.ask(ground.servers.redis_primary(), "FLUSHALL")


FAULTS = (
    Fault("none", lambda _: time.sleep(5), is_in_short=False),
    Fault("gateway killed", _killing("gateway-a", 1)),
    Fault("worker killed", _killing("worker-a", _PAST_A_LEASE)),
    Fault("worker paused", _pause_worker, is_in_short=False),
    Fault("dashboard killed", _killing("dashboard", 1), is_in_short=False),
    Fault("NGINX killed", _kill_nginx, is_in_short=False),
    Fault("rolling restart", _restart_in_turn, is_in_short=False),
    Fault("Redis killed", _kill_redis, is_in_short=False),
    Fault("MongoDB killed, election", _force_election),
    Fault("host cut off", _cut_off, needs_root=True),
    Fault("gateway's disk full", _fill_spools_disk, needs_root=True),
    Fault("Redis's disk full", _fill_redis_disk, may_lose=True, needs_root=True, is_in_short=False),
    Fault("Redis failover", _fail_over, may_lose=True),
    Fault("Redis wiped", _wipe, may_lose=True),
)


def run(
    folder: Path, faults: list[Fault], is_isolated: bool, rate: int, calm: float, recommender: str
) -> Iterator[Outcome]:
    """Traffic flows for `calm` seconds before each fault, and again once all is mended."""
    with ExitStack() as stack:
        ground = Testbed(stack, folder, is_isolated, recommender)
        fleet, watcher = ground.fleet, stack.enter_context(ThreadPoolExecutor(1))
        audit = Audit(fleet.stores, fleet.settings)
        send(fleet.feed_url, audit.articles(), 8, audit.on_answer)
        _settle(ground)
        audit.close()

        def inflict(fault: Fault) -> None:
            time.sleep(calm)
            fault.inflict(ground)
            time.sleep(calm)
            fleet.await_parts()

        may_have_lost = False
        for fault in faults:
            is_over = Event()
            staleness = watcher.submit(_watch, fleet, is_over)
            try:
                hurting = ground.aside.submit(inflict, fault)
                send(fleet.feed_url, audit.pages(rate, hurting.done), 128, audit.on_answer, fleet.connect)
                hurting.result()
                _settle(ground)
            finally:
                is_over.set()
            may_have_lost |= fault.may_lose
            are_right = None if may_have_lost else audit.lists_are_right()
            yield Outcome(fault.name, fault.may_lose, audit.close(), staleness.result(), are_right)


def _expected(fleet: Fleet) -> set[tuple[str, str]]:
    owners = (CARDS, STATISTICS, *registry.with_models(fleet.settings.chain()))
    return {(publisher, owner) for publisher in PUBLISHERS for owner in owners}


def _settle(ground: Testbed) -> None:
    fleet = ground.fleet

    def is_settled() -> bool:
        if any(fleet.folder.glob("?/spool/*")) or any(fleet.folder.glob(f"?/{ARTICLES}/*")):
            return False
        found = health.check(fleet.stores)
        fresh = {(each.publisher, each.owner) for each in found.lists if not each.lag and each.age < 2}
        return not found.archive_lag and _expected(fleet) <= fresh

    until(is_settled, "the system to catch up")


def _watch(fleet: Fleet, is_over: Event) -> float:
    published, longest = dict.fromkeys(_expected(fleet), time.time()), 0.0
    while not is_over.wait(0.2):
        with suppress(*OUTAGES):
            for publisher, owner, at, _ in lists.standings(fleet.stores.redis):
                if (before := published.get((publisher, owner))) is not None:
                    longest = max(longest, at / SECOND - before)
                    published[publisher, owner] = max(before, at / SECOND)
    return max(longest, time.time() - min(published.values()))
