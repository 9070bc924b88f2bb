"""The fault matrix: two hosts and replicated stores under steady traffic, with one fault after another."""

import signal
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from threading import Event
from typing import NamedTuple

import psutil
from msgspec import Struct

from readnext.durations import SECOND
from readnext.errors import UserError
from readnext.gateway.ingest.spool import FOLDERS
from readnext.lab.drills import hosts
from readnext.lab.drills.audit import PUBLISHERS, Account, Audit
from readnext.lab.drills.bystander import Bystander
from readnext.lab.drills.deployment import Deployment
from readnext.lab.drills.replicated_stores import ReplicatedStores
from readnext.lab.load.sender import send
from readnext.lab.waiting import until, until_none
from readnext.local.supervisor import ChildProcess
from readnext.recommenders import registry
from readnext.storage import health
from readnext.storage.connect import OUTAGES
from readnext.storage.redis import keys, lists
from readnext.storage.redis.service_registry import LIFETIME
from readnext.storage.redis.state_parts import CARDS
from readnext.workers.jobs.statistics import STATISTICS

_OVER_A_LEASE_SECONDS = LIFETIME / SECOND + 2
_WITHDRAWALS = 10


class Outcome(Struct):
    fault: str
    account: Account
    stale_seconds: float
    """The longest that any list went unpublished."""
    lists_are_right: bool | None
    """None where they need not be: Redis has reordered messages, or a model was short of CPU."""
    withdrawal_seconds: list[float | None] = []
    """While a shard is lost, for each withdrawal on another. None if it failed or was not archived."""

    @property
    def is_broken(self) -> bool:
        """Whether a promise was."""
        account = self.account
        is_exact = account.replies == account.replies_counted and account.clicks <= account.clicks_counted
        is_exact &= account.clicks_counted <= account.clicks + account.unacknowledged
        is_exact &= None not in self.withdrawal_seconds
        return bool(account.lost or account.doubled) or not is_exact or self.lists_are_right is False


class Fault(NamedTuple):
    name: str
    inflict: Callable[["Testbed"], list[float | None] | None]
    """Returns once it has been undone, with the times of any withdrawals that it made."""
    reorders: bool = False
    """Redis may lose messages, which the gateways then append again."""
    needs_root: bool = False
    is_in_short: bool = True
    needs_cluster: bool = False


class Testbed:
    """Hosts a and b have a gateway and a worker each. All else is on the bridge, with two NGINX."""

    def __init__(
        self, stack: ExitStack, folder: Path, is_isolated: bool, recommender: str, is_cluster: bool
    ) -> None:
        # Children end with the thread that started them, and this one lasts.
        self.fault_thread = stack.enter_context(ThreadPoolExecutor(1))
        make_disk = hosts.mount_disk if is_isolated else Path.mkdir
        stack.callback(hosts.unmount_disks, folder)
        self.servers = stack.enter_context(
            ReplicatedStores(folder, hosts.BRIDGE_ADDRESS if is_isolated else "127.0.0.1")
        )
        mongodb = self.fault_thread.submit(self.servers.start_replica_set)
        redis = self.servers.start_cluster() if is_cluster else self.servers.start_sentinel(make_disk)
        values = {"redis_url": redis, "mongodb_url": mongodb.result(), "recommender": recommender}
        self.deployment = deployment = stack.enter_context(Deployment(folder, **values))
        self.hosts = {}
        for number, name in enumerate("ab"):
            make_disk(folder / name)
            address, prefix = "127.0.0.1", []
            if is_isolated:
                host = self.hosts[name] = hosts.Host(number)
                stack.callback(host.close)
                address, prefix = host.address, host.prefix
            deployment.start(
                f"gateway-{name}", "gateway", f"--listen={address}:0", on=prefix, folder=folder / name
            )
            deployment.start(f"worker-{name}", "worker", on=prefix, folder=folder / name)
        deployment.start("dashboard", "dashboard")
        # An NGINX that began without gateways would refuse messages until it had finished reloading.
        deployment.await_processes()
        for name in "ab":
            deployment.start_nginx(f"nginx-{name}")
        deployment.await_processes()

    def kill(self, child: ChildProcess, seconds: float) -> None:
        child.kill()
        time.sleep(seconds)
        child.start()


def _killing(name: str, seconds: float) -> Callable[[Testbed], None]:
    return lambda testbed: testbed.kill(testbed.deployment.children[name], seconds)


def _pause_worker(testbed: Testbed) -> None:
    worker = testbed.deployment.children["worker-b"].popen
    worker.send_signal(signal.SIGSTOP)
    time.sleep(_OVER_A_LEASE_SECONDS + 1)
    worker.send_signal(signal.SIGCONT)


def _kill_nginx(testbed: Testbed) -> None:
    [master] = psutil.Process(testbed.deployment.children["nginx-a"].popen.pid).children()
    for victim in (*master.children(), master):
        victim.kill()
    time.sleep(1)
    testbed.kill(testbed.deployment.children["nginx-a"], 1)


def _restart_in_turn(testbed: Testbed) -> None:
    testbed.deployment.configure(deadline="60ms")
    for name in ("gateway-a", "worker-a", "gateway-b", "worker-b"):
        child = testbed.deployment.children[name]
        child.popen.terminate()
        child.await_end()
        child.start()
        testbed.deployment.await_processes()


def _kill_redis(testbed: Testbed) -> None:
    """The replica too, so that the primary comes back from its own file."""
    servers = testbed.servers
    port = servers.redis_primary()
    [replica] = [child for other, child in servers.redis.items() if other != port]
    replica.kill()
    testbed.kill(servers.redis[port], 1)
    until(lambda: servers.ask(port, "PING"), "Redis")
    replica.start()


def _fail_over(testbed: Testbed) -> None:
    servers = testbed.servers
    until(servers.can_fail_over, "the sentinels")
    port = servers.redis_primary()
    # The replica is cut off first, so that the primary takes acknowledged writes with it.
    [replica] = servers.redis.keys() - {port}
    servers.redis[replica].popen.send_signal(signal.SIGSTOP)
    servers.ask(port, "CLIENT", "KILL", "TYPE", "replica")
    time.sleep(0.1)
    servers.redis[port].kill()
    servers.redis[replica].popen.send_signal(signal.SIGCONT)
    until(lambda: servers.redis_primary() != port, "a failover")
    servers.redis[port].start()


def _force_election(testbed: Testbed) -> None:
    primary = testbed.servers.mongodb[until(testbed.servers.mongodb_primary, "MongoDB")]
    primary.kill()
    until(testbed.servers.mongodb_primary, "an election")
    primary.start()


def _cut_off(testbed: Testbed) -> None:
    with testbed.hosts["a"].cut_off():
        time.sleep(_OVER_A_LEASE_SECONDS)


def _fill_spools_disk(testbed: Testbed) -> None:
    with hosts.full(testbed.deployment.folder / "a"):
        time.sleep(2)


def _fill_redis_disk(testbed: Testbed) -> None:
    until(testbed.servers.can_fail_over, "the sentinels")
    with hosts.full(testbed.deployment.folder / f"redis-{testbed.servers.redis_primary()}"):
        time.sleep(5)
    until(testbed.servers.is_replicated, "Redis's replica")


def _wipe(testbed: Testbed) -> None:
    """Twice, so that the second falls on what is being appended again."""
    for _ in range(2):
        testbed.deployment.stores.redis.flushall()
        time.sleep(1)


def _losing_shard(publisher: str, hangs: bool) -> Callable[[Testbed], list[float | None]]:
    def lose(testbed: Testbed) -> list[float | None]:
        """From its first moment, a publisher on the first shard withdraws an article each second."""
        with closing(Bystander(testbed.deployment, partition=0)) as bystander:
            ids = bystander.publish(_WITHDRAWALS)
            until(testbed.servers.is_replicated, "the cluster's replicas")
            with testbed.servers.shard_lost(keys.of_publisher(publisher).stream, hangs):
                for id in ids:
                    bystander.withdraw(id)
                    time.sleep(1)
        return bystander.seconds

    return lose


FAULTS = (
    Fault("none", lambda _: time.sleep(5), is_in_short=False),
    Fault("gateway killed", _killing("gateway-a", 1)),
    Fault("worker killed", _killing("worker-a", _OVER_A_LEASE_SECONDS)),
    Fault("worker paused", _pause_worker, is_in_short=False),
    Fault("dashboard killed", _killing("dashboard", 1), is_in_short=False),
    Fault("NGINX killed", _kill_nginx, is_in_short=False),
    Fault("rolling restart", _restart_in_turn, is_in_short=False),
    Fault("Redis killed", _kill_redis, is_in_short=False),
    Fault("MongoDB killed, election", _force_election),
    Fault("host cut off", _cut_off, needs_root=True),
    Fault("gateway's disk full", _fill_spools_disk, needs_root=True),
    Fault("Redis's disk full", _fill_redis_disk, reorders=True, needs_root=True, is_in_short=False),
    Fault("Redis failover", _fail_over, reorders=True),
    Fault("Redis wiped", _wipe, reorders=True),
    Fault("Redis shard killed", _losing_shard("1", hangs=False), is_in_short=False, needs_cluster=True),
    Fault("Redis shard hung", _losing_shard("2", hangs=True), is_in_short=False, needs_cluster=True),
)


def run(
    folder: Path, faults: list[Fault], is_isolated: bool, rate: int, calm: float, recommender: str
) -> Iterator[Outcome]:
    """Traffic flows for `calm` seconds before each fault, and again after recovery."""
    if on_sentinel := [fault for fault in faults if not fault.needs_cluster]:
        yield from _run(folder, on_sentinel, is_isolated, rate, calm, recommender)
    if on_cluster := [fault for fault in faults if fault.needs_cluster]:
        (folder := folder / "cluster").mkdir()
        yield from _run(folder, on_cluster, False, rate, calm, recommender)


def _run(
    folder: Path, faults: list[Fault], is_isolated: bool, rate: int, calm: float, recommender: str
) -> Iterator[Outcome]:
    with ExitStack() as stack:
        testbed = Testbed(stack, folder, is_isolated, recommender, faults[0].needs_cluster)
        deployment, watcher = testbed.deployment, stack.enter_context(ThreadPoolExecutor(1))
        audit = Audit(deployment.stores, deployment.settings)
        send(deployment.feed_url, audit.articles(), 8, audit.on_answer)
        if refused := audit.close().unacknowledged:
            raise UserError(f"the system refused {refused} articles before any fault")
        _settle(testbed)

        def inflict(fault: Fault) -> list[float | None]:
            time.sleep(calm)
            withdrawal_seconds = fault.inflict(testbed)
            time.sleep(calm)
            deployment.await_processes()
            return withdrawal_seconds or []

        is_reordered = False
        for fault in faults:
            is_over = Event()
            staleness = watcher.submit(_watch, deployment, is_over)
            try:
                inflicting = testbed.fault_thread.submit(inflict, fault)
                traffic = audit.traffic(rate, inflicting.done, with_updates=fault.reorders)
                send(deployment.feed_url, traffic, 128, audit.on_answer, deployment.connect)
                withdrawal_seconds = inflicting.result()
                _settle(testbed)
            finally:
                is_over.set()
            is_reordered |= fault.reorders
            are_right = None if is_reordered else audit.lists_are_right(deployment.log)
            yield Outcome(fault.name, audit.close(), staleness.result(), are_right, withdrawal_seconds)


def _expected(deployment: Deployment) -> set[tuple[str, str]]:
    owners = (CARDS, STATISTICS, *registry.with_models(deployment.settings.chain()))
    return {(publisher, owner) for publisher in PUBLISHERS for owner in owners}


def _settle(testbed: Testbed) -> None:
    deployment = testbed.deployment

    def pending() -> list[str]:
        if files := [file for name in FOLDERS for file in deployment.folder.glob(f"?/{name}/*")]:
            return [str(file.relative_to(deployment.folder)) for file in files]
        found = health.check(deployment.stores)
        # Idle lists are confirmed every 3 s, not all at the same moment, and later on a busy machine.
        fresh = {(each.publisher, each.owner) for each in found.lists if not each.lag and each.age < 15}
        stale = [f"{owner} of {publisher}" for publisher, owner in _expected(deployment) - fresh]
        return [*found.lost_shards, *(["the archive"] if found.archive_lag else []), *stale]

    until_none(pending, "the system to catch up")


def _watch(deployment: Deployment, is_over: Event) -> float:
    published, longest = dict.fromkeys(_expected(deployment), time.time()), 0.0
    while not is_over.wait(0.2):
        with suppress(*OUTAGES):
            for publisher, owner, at, _ in lists.statuses(deployment.stores.redis):
                if (before := published.get((publisher, owner))) is not None:
                    longest = max(longest, at / SECOND - before)
                    published[publisher, owner] = max(before, at / SECOND)
    return max(longest, time.time() - min(published.values()))
