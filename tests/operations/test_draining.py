"""Commands on a stopped system show all that it acknowledged."""

import json

from readnext.feed import orp
from readnext.feed.messages import Article, Reply, View
from readnext.gateway.ingest.spool import ARTICLES, Spool
from readnext.local.stores import opened
from readnext.storage.redis import keys
from readnext.storage.redis.service_registry import ServiceInstance
from readnext.storage.redis.streams import REPLY, Delivery
from readnext.storage.redis.streams.appending import append_blocking
from tests.support import Running, now


def test_export_report_and_backup_hold_the_spool_and_the_streams(tmp_path):
    system, partition = Running(tmp_path / "data"), keys.partition_of("1")
    folder = system.folder / "spool"

    def reply(id, reader="7"):
        message = Reply("1", now(), reader=reader, request=id, recommender="popular", articles=("1",))
        return Delivery(id, now(), REPLY, message)

    def spool(*deliveries, folder=folder):
        folder.mkdir(exist_ok=True)
        (writer := Spool(folder)).add(deliveries)
        writer.seal()

    with opened(system.settings, create=True) as stores:
        append_blocking(stores.redis, partition, [both := reply("both"), reply("streamed")])
        spool(both, reply("spooled"), reply("erased", reader="8"))
        assert system.run("forget", "8").returncode == 0
        lines = system.run("export", "--replies").stdout.splitlines()
        assert [json.loads(line)["request"] for line in lines] == ["both", "streamed", "spooled"]

        spool(reply("later"))
        stores.registry.beat(ServiceInstance("worker", ["statistics"]))  # as one that was killed leaves it
        done = system.run("report", "--json")
        assert ([row["requests"] for row in json.loads(done.stdout)], done.stderr) == ([4], "")

        spool(reply("last"))
        assert system.run("backup", str(tmp_path / "backup.zip")).stdout.startswith("Saved 5 messages")
        assert not list(folder.iterdir())

        # After the clock was ahead, entries are numbered in the future. There are several pages of them.
        stores.redis.xadd(keys.OF[partition].stream, {"d": ""}, id=f"{now() + 10**9}-0")
        views = [Delivery(f"v{n}", now(), orp.EVENT, View("1", article="1")) for n in range(1200)]
        append_blocking(stores.redis, partition, views)
        assert len(system.run("export").stdout.splitlines()) == 1200

        withdrawal = Article("2", id="lost with Redis", withdrawn=True)
        spool(Delivery("w", now(), orp.ITEM, withdrawal), folder=system.folder / ARTICLES)
        assert [body["id"] for _, body in system.exported("--publisher", "2")] == [withdrawal.id]
