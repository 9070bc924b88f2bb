"""Redis Cluster with a password and TLS. The fault drill runs on Sentinel and a replica set."""

import pytest

from readnext.errors import UserError
from readnext.lab.drills.replicated_stores import ReplicatedStores
from readnext.storage.connect import open_redis
from readnext.storage.redis import keys
from tests.support import LONG_DEADLINE, Running, eventually


@pytest.mark.parametrize("url", ["http://a", "redis+sentinel://a:26379", "redis+cluster://:hunter2@a:b"])
def test_a_wrong_url_is_explained_and_not_repeated(url):
    with pytest.raises(UserError, match="redis_url") as caught:
        open_redis(url)
    assert "hunter2" not in str(caught.value)


def test_a_cluster_serves_through_a_failover_and_the_operators_commands_work_on_it(tmp_path):
    with (
        ReplicatedStores(tmp_path) as servers,
        Running(tmp_path / "up", LONG_DEADLINE + f'redis_url = "{servers.start_cluster()}"') as system,
    ):
        with system.stores() as stores:
            port_of = {
                str(n): stores.redis.get_node_from_key(keys.of_publisher(str(n)).stream).port
                for n in range(1, 20)
            }
        sites = {port: system.site(publisher) for publisher, port in port_of.items()}
        assert len(sites) == 3
        for site in sites.values():
            site.publish(1, 2, 3)
            site.view(1, reader=7)
        system.settle()
        assert [sorted(site.ask(reader=7)) for site in sites.values()] == [[2, 3]] * 3

        eventually(lambda: all(servers.ask(port, "WAIT", "1", "1000") for port in sites))
        servers.redis[victim := next(iter(sites))].kill()
        for site in sites.values():
            site.view(2, reader=7)
            assert 3 in site.ask(reader=7)
        eventually(lambda: all(site.ask(reader=7) == [3] for site in sites.values()), 60)
        sites[victim].publish(4)
        eventually(lambda: 4 in sites[victim].ask(), 60)

        assert "Erased" in system.run("forget", "7").stdout
        assert system.run("backup", str(tmp_path / "backup.zip")).returncode == 0
        assert len(system.exported()) > 10
        assert "Traceback" not in system.log.read_text()
