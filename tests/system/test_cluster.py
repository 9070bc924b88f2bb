"""Redis Cluster with a password and TLS. The fault drill mostly runs on Sentinel and a replica set."""

import json
import re
import time
from contextlib import suppress
from itertools import count

import pytest

from readnext.errors import UserError
from readnext.feed.messages import Request
from readnext.feed.orp import encoder
from readnext.lab.drills.replicated_stores import ReplicatedStores
from readnext.lab.waiting import until_none
from readnext.storage.connect import open_redis
from readnext.storage.redis import keys, shards
from tests.api_support import Api
from tests.support import LONG_DEADLINE, Running, eventually

_ids = count(1)


@pytest.mark.parametrize("url", ["http://a", "redis+sentinel://a:26379", "redis+cluster://:hunter2@a:b"])
def test_a_wrong_url_is_explained_and_not_repeated(url):
    with pytest.raises(UserError, match="redis_url") as caught:
        open_redis(url)
    assert "hunter2" not in str(caught.value)


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with ReplicatedStores(tmp_path_factory.mktemp("cluster")) as servers:
        yield servers


@pytest.fixture(scope="module")
def own(servers):
    toml = f'gateways = 1\nrecommender = "read-next"\nredis_url = "{servers.start_cluster()}"'
    with Running(servers.folder / "up", LONG_DEADLINE + toml) as system:
        yield system


@pytest.fixture(scope="module")
def stores(own):
    with own.stores() as stores:
        yield stores


def new_sites(own, stores):
    """One on each shard, in the order of the shards."""
    ids = (str(id) for id in _ids)
    return [
        own.site(next(id for id in ids if keys.partition_of(id) in partitions))
        for partitions in shards.layout(stores.redis).values()
    ]


def filled(own, stores):
    sites = new_sites(own, stores)
    assert len(sites) == 3
    for site in sites:
        site.publish(1, 2, 3)
        site.view(1, reader=7)
    eventually(lambda: [sorted(site.ask(reader=7)) for site in sites] == [[2, 3]] * 3)
    return sites


def key_of(site):
    return keys.of_publisher(site.publisher).stream


def archived(stores, site, reader):
    return stores.archive.messages.count_documents({"publisher": site.publisher, "reader": str(reader)})


def is_spooled(own, reader):
    for path in own.folder.glob("spool*/*"):
        with suppress(FileNotFoundError):
            if str(reader).encode() in path.read_bytes():
                return True
    return False


def waiting(own):
    """The loops that are backing off, which would delay every publisher."""
    states = dict(re.findall(r"\d (\w+: [^:\n]+) (is waiting|has resumed)", own.log.read_text()))
    return [name for name, state in states.items() if state == "is waiting"]


def keeps_working(own, stores, site, reader):
    """It withdraws article 2, archives, and learns."""
    eventually(lambda: own.post(encoder.to_form(Request(site.publisher)))[0] == 200)  # it has the lists
    site.publish(2, withdrawn=True)
    eventually(lambda: sorted(site.ask()) == [1, 3])
    site.publish(4, 5)
    for each in range(reader, reader + 5):
        site.view(1, reader=each)
        site.view(4, reader=each)
    eventually(lambda: archived(stores, site, reader) == 2)
    eventually(lambda: site.ask(article=1)[0] == 4 and 5 in site.ask())
    until_none(lambda: waiting(own), "the loops to resume")


def test_a_dead_shard_stops_only_its_own_publishers_and_they_lose_nothing(servers, own, stores):
    """It is the first shard, which has the first copy of whatever is about the whole system."""
    lost, other, third = filled(own, stores)
    readers, ours = [], {lost.publisher, other.publisher, third.publisher}
    with servers.shard_lost(key_of(lost)):
        lost.publish(2, withdrawn=True)
        lost.view(1)
        keeps_working(own, stores, other, 100)

        # But for the first few, files are rewritten without what is archived, or that would fill the spool.
        def is_rewritten():
            readers.append(reader := 880_000_000 + 2 * len(readers))
            lost.view(1, reader=reader)
            other.view(1, reader=reader + 1)
            return any(time.sleep(0.1) or not is_spooled(own, reader + 1) for _ in range(20))

        eventually(is_rewritten)
        eventually(lambda: is_spooled(own, readers[-1]))

        def status():
            done = own.run("status", "--json")
            assert done.returncode == 0, done.stderr
            found = json.loads(done.stdout)
            return [*found["lost_shards"].values()], ours & {each["publisher"] for each in found["lists"]}

        eventually(lambda: status() == ([[0, 1, 2, 3, 4]], {other.publisher, third.publisher}))
        assert "Erased 2" in own.run("forget", "100", "--publisher", other.publisher).stdout
    eventually(lambda: sorted(lost.ask()) == [1, 3])
    eventually(lambda: [archived(stores, lost, reader) for reader in readers] == [1] * len(readers))
    eventually(lambda: not any(is_spooled(own, reader) for reader in readers))
    assert "Traceback" not in own.log.read_text()


def test_a_system_works_and_starts_while_a_shard_hangs(servers, own, stores):
    """It is the shard that has the format's key."""
    sites = filled(own, stores)
    node_of = stores.redis.get_node_from_key
    [lost] = [site for site in sites if node_of(key_of(site)) == node_of(keys.FORMAT_KEY)]
    first, second = (site for site in sites if site is not lost)
    api = Api(own, lost.publisher)
    eventually(servers.is_replicated)
    with servers.shard_lost(key_of(lost), hangs=True):
        keeps_working(own, stores, first, 100)
        lost.view(1, reader=200)
        own.stop()
        own.start()
        assert own.is_ready()
        assert api.call("DELETE", "articles/3").status == 503  # its key is not known to be wrong
        keeps_working(own, stores, second, 100)
        lost.view(1, reader=201)
    eventually(lambda: [archived(stores, lost, reader) for reader in (200, 201)] == [1, 1])
    keeps_working(own, stores, lost, 100)
    assert "Traceback" not in own.log.read_text()


def test_a_cluster_serves_through_a_failover_and_the_operators_commands_work_on_it(
    servers, own, stores, tmp_path
):
    sites = filled(own, stores)
    ports = [stores.redis.locate(keys.partition_of(site.publisher))[1] for site in sites]
    eventually(servers.is_replicated)
    eventually(lambda: all(servers.ask(port, "WAIT", "1", "1000") for port in ports))
    servers.redis[ports[0]].kill()
    for site in sites:
        site.view(2, reader=7)
        assert 3 in site.ask(reader=7)
    eventually(lambda: all(site.ask(reader=7) == [3] for site in sites), 60)
    sites[0].publish(4)
    eventually(lambda: 4 in sites[0].ask(), 60)

    assert "Erased" in own.run("forget", "7").stdout
    assert own.run("backup", str(tmp_path / "backup.zip")).returncode == 0
    assert len(own.exported()) > 10
    assert "Traceback" not in own.log.read_text()
