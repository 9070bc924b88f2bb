"""One system with small limits, whose stores go away and whose operator adds and removes processes."""

import json
import select
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import pytest

from readnext import process
from readnext.feed import orp
from readnext.feed.messages import Request, View
from readnext.feed.orp import encoder
from readnext.lab.load.connection import Connection
from readnext.recommenders import registry
from readnext.storage.mongo.publishers import SavedPublishers
from readnext.storage.redis import keys
from readnext.storage.redis.leases import holder_of
from tests.api_support import Api
from tests.support import Running, eventually, suspend

LIMITS = """
deadline = "1s"
gateways = 1
max_backlog_mb = 1
max_spool_mb = 2
publishers_per_partition = 3
readers_per_partition = 20
[publishers.named]
"""
LONG_AGO = 1_500_000_000_000


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    with Running(tmp_path_factory.mktemp("outages"), LIMITS) as running:
        yield running


@pytest.fixture
def stores(own):
    with own.stores() as stores:
        yield stores


@contextmanager
def paused(system, name):
    [paused] = system.processes()[name]
    suspend(paused)
    try:
        yield
    finally:
        paused.resume()


@contextmanager
def by_hand(system, *arguments):
    command = [*process.COMMAND, *arguments, "--dir", str(system.folder)]
    with subprocess.Popen(command, env=system.env, stderr=subprocess.DEVNULL) as child:
        try:
            yield child
        finally:
            child.terminate()
    assert child.returncode == 0


def fill(site, megabytes):
    """Posts that much in events, and waits for a refusal. Returns how many were taken, and why no more."""
    context = {"simple": {"27": site.publisher, "25": 1}}
    content = json.dumps({"type": "impression", "context": context, "x": "x" * 20_000})
    statuses = [site.system.post(content)[0] for _ in range(round(megabytes * 50))]
    eventually(lambda: not takes_events(site))
    return statuses.count(200), site.system.post(content)


def takes_events(site):
    return site.system.post(encoder.to_form(View(site.publisher)))[0] == 200


def test_without_mongodb_events_are_refused_past_the_bound_and_requests_are_not(own):
    site = own.site()
    site.publish(1, 2)
    own.settle()
    with paused(own, "mongodb"):
        taken, (status, reason) = fill(site, 1.1)
        assert (status, "archive is too far behind" in reason) == (503, True)
        assert site.ask(article=1) == [2]
        site.publish(2, withdrawn=True)
        eventually(lambda: site.ask(article=1) == [])
    eventually(lambda: takes_events(site))
    own.settle()
    assert sum("x" in body for _, body in own.exported("--publisher", site.publisher)) == taken >= 45


def test_calls_that_wait_on_mongodb_hold_up_no_recommendation_and_get_503(own):
    api = Api(own, own.site().publisher)
    api.publish("a")
    api.ok("GET", "rules")
    calls = [("GET", "rules"), ("GET", "articles/a"), ("DELETE", "readers/r")] * 2
    with ThreadPoolExecutor(len(calls)) as pool, paused(own, "mongodb"):
        waiting = [pool.submit(api.call, *call) for call in calls]
        for _ in range(20):
            assert api.ask() == ["a"]
        assert not any(each.done() for each in waiting)
        assert [each.result().status for each in waiting] == [503] * len(calls)
    eventually(lambda: api.call("GET", "rules").status == 200)


def test_without_redis_the_spool_is_bounded_and_replies_come_first(own):
    site = own.site()
    site.publish(1, 2)
    own.settle()
    with paused(own, "redis"):
        taken, (status, reason) = fill(site, 1.6)
        assert (status, "spool is too full" in reason) == (503, True)
        assert site.ask(article=1) == [2]
    eventually(lambda: takes_events(site))
    own.settle()
    assert sum("x" in body for _, body in own.exported("--publisher", site.publisher)) == taken


def test_a_flood_of_events_is_shed_by_nginx_and_a_request_still_gets_through(own):
    site = own.site()
    site.publish(1, 2)
    own.settle()
    with ExitStack() as stack:
        *events, request = (stack.enter_context(closing(Connection(own.feed_url))) for _ in range(301))
        with paused(own, "gateway"):
            for connection in events:
                connection.send(encoder.to_form(View(site.publisher, article="1")))
            eventually(lambda: len(select.select(events, [], [], 0)[0]) >= 300 - 256)
            request.send(encoder.to_form(Request(site.publisher, article="1")))
        assert orp.decode_reply(eventually(request.receive).body) == ("2",)
        assert Counter(eventually(each.receive).status for each in events) == {200: 256, 503: 44}
    own.settle()
    assert len(own.exported("--publisher", site.publisher)) == 2 + 256 + 1


def test_a_gateway_that_starts_without_redis_takes_events_and_no_requests(own):
    site = own.site()
    with paused(own, "redis"):
        own.processes()["gateway"][0].kill()
        eventually(lambda: own.http("GET", "/readyz") == (503, "waiting for Redis\n"), 60)
        site.view(1)
        assert own.post(encoder.to_form(Request(site.publisher)))[0] == 503
    eventually(own.is_ready)
    eventually(lambda: site.ask() == [1])


def test_a_wiped_redis_gets_back_its_publishers_clocks_readers_and_lists(own, stores):
    site = own.site()
    site.publish(1, 2, 3, time=LONG_AGO)
    site.view(1, reader=7, time=LONG_AGO)
    own.settle()
    clocks = stores.streams.clocks()
    saved = SavedPublishers(stores.mongo)  # a second behind, so it may hold the clock of an earlier message
    eventually(lambda: {id: at for n in range(keys.PARTITIONS) for id, at in saved.load(n).items()} == clocks)
    with paused(own, "worker models"):
        own.processes()["worker statistics"][0].kill()
        stores.redis.flushall()
    eventually(lambda: all(partition.rebuilt == 0 for partition in stores.streams.partitions()))
    assert stores.streams.clocks() == clocks
    own.settle()
    assert sorted(site.ask(reader=7)) == [2, 3]


def test_processes_started_by_hand_take_over_partitions_and_give_them_back(own, stores):
    def holders():
        tokens = stores.leases.tokens(stores.registry.now())
        return {holder_of(token) for unit, token in tokens.items() if token and unit.name == registry.DEFAULT}

    def is_used(gateway):
        sites[0].view(1)
        views.append(1)
        return any(m.pid == gateway.pid and m.figures.get("accepted") for m in stores.registry.members())

    sites, views = [own.site(), own.site()], []
    for site in sites:
        site.publish(1, 2)
    own.settle()
    [first] = holders()
    with by_hand(own, "gateway") as gateway, by_hand(own, "worker", "models"):
        eventually(lambda: is_used(gateway), 60)
        eventually(lambda: len(holders()) == 2, 60)
        gateway.terminate()
        while gateway.poll() is None:
            is_used(gateway)
    eventually(lambda: holders() == {first})
    sites[1].view(2, times=2)
    own.settle()
    assert [site.ask() for site in sites] == [[1, 2], [2, 1]]
    assert len(own.exported("--publisher", sites[0].publisher)) == 3 + len(views)


def test_the_idlest_readers_make_room_for_new_ones(own, stores):
    site = own.site()
    names = keys.of_publisher(site.publisher)
    for reader in range(1, 51):
        site.view(1, reader=reader)
    own.settle()
    eventually(lambda: len(stores.redis.keys(f"{names.prefix}read:*")) == 20)
    assert stores.redis.exists(names.history(site.publisher, "50"))
    assert not stores.redis.exists(names.history(site.publisher, "1"))


def test_invented_publishers_are_archived_and_cost_nothing_else(own, stores):
    partition = keys.partition_of("named")
    invented = [f"x{n}" for n in range(400) if keys.partition_of(f"x{n}") == partition]
    for publisher in (*invented, "named"):
        own.site(publisher).view(1, reader=1)
    own.settle()
    assert len(stores.streams.partitions()[partition].clocks) == 3 + 1
    assert not stores.redis.exists(keys.OF[partition].history(invented[-1], "1"))
    assert not stores.redis.zscore(keys.OF[partition].readers, keys.reader(invented[-1], "1"))
    assert stores.archive.messages.count_documents({"publisher": {"$in": invented}}) == len(invented)
    assert own.site("named").ask() == [1]
    assert "partitions are full" in own.run("doctor").stdout


def test_every_key_expires_or_is_one_of_the_few_with_a_stated_bound(own, stores):
    fixed = {keys.FORMAT_KEY}
    fixed |= {name for names in keys.OF for name in vars(names).values()}
    found = {key.decode() for key in stores.redis.scan_iter()}
    assert len(found - fixed) > 10
    assert [key for key in found - fixed if stores.redis.ttl(key) == -1] == []
