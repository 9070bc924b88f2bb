"""Forgetting, backups, retention, formats and the doctor, on one system that is stopped and started."""

import json
import time
import zipfile
from threading import Timer

import pytest
from bson import encode as to_bson

from readnext.catalogue.full_text import FullText
from readnext.durations import DAY
from readnext.errors import UserError
from readnext.feed import orp
from readnext.feed.messages import Click, Login, View
from readnext.feed.orp import encoder, form
from readnext.gateway.ingest.spool import Spool
from readnext.local.stores import opened
from readnext.operations import backups, doctor, exporting
from readnext.operations.importing import Importer
from readnext.storage import connect, formats
from readnext.storage.mongo.api_keys import ApiKeys
from readnext.storage.mongo.erasure_requests import ErasureRequests
from readnext.storage.mongo.profiles import MatchedArticle, ProfileStore, PublicProfile, name_of
from readnext.storage.redis import keys
from readnext.storage.redis.service_registry import ServiceInstance
from readnext.storage.redis.streams import Delivery
from readnext.workers.erasure import forget
from tests.support import LONG_DEADLINE, Running, eventually, now, suspend

READER, OTHER = "31415926535", "27182818284"


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    with Running(tmp_path_factory.mktemp("backups"), LONG_DEADLINE + "gateways = 1") as running:
        yield running


def visit(site, reader):
    site.view(1, reader=reader)
    clicked = site.ask(article=2, reader=reader)[0]
    site.system.send(Click(site.publisher, reader=reader, article="2", clicked=str(clicked)))


def restart(system):
    system.stop()
    system.start()
    system.settle()


def places_naming(system, reader):
    name = reader.encode()
    with system.stores() as stores:
        mongo = stores.mongo
        places = {
            c for c in mongo.list_collection_names() if any(name in to_bson(d) for d in mongo[c].find())
        }
        for key in stores.redis.scan_iter():
            kind = stores.redis.type(key)
            read = {
                b"stream": "XRANGE - +",
                b"list": "LRANGE 0 -1",
                b"hash": "HGETALL",
                b"zset": "ZRANGE 0 -1",
            }.get(kind, "GET").split()
            if reader in repr((key, stores.redis.execute_command(read[0], key, *read[1:]))):
                places.add(key.decode().split(":")[2])
    return places | {"file" for file in system.folder.glob("redis/*/*") if name in file.read_bytes()}


def test_a_forgotten_reader_is_in_no_store_and_does_not_come_back(own):
    site, began = own.site(), now()
    site.publish(1, 2, 3, 4)
    own.settle()
    for reader in (READER, OTHER):
        visit(site, reader)
    restart(own)  # so that there are snapshots
    site.view(3, reader=READER)
    own.settle()
    assert places_naming(own, READER) >= {"messages", "snapshots.chunks", "stream", "read", "readers", "file"}

    with own.stores() as stores:  # as a worker leaves it that is killed while it saves
        chunk = stores.mongo.snapshots.chunks.find_one(
            {"files_id": {"$regex": f":{site.publisher}:.*adaptive"}}
        )
        orphan = {"files_id": chunk["files_id"] + "0", "n": 0, "data": READER.encode()}
        stores.mongo.snapshots.chunks.insert_one(orphan)

    assert "Erased 5 messages" in own.run("forget", READER).stdout
    spool = Spool(own.folder / "spool")  # as of a gateway that was cut off meanwhile
    spool.add([Delivery("late", began, orp.EVENT, View(site.publisher, reader=READER, article="4"), "{}")])
    spool.seal()
    site.view(4)
    own.settle()
    restart(own)
    assert places_naming(own, READER) == set()
    assert places_naming(own, OTHER) >= {"messages", "snapshots.chunks", "read"}
    assert sorted(site.ask(reader=OTHER)) == [3, 4]


def test_backup_wipe_and_restore_give_the_same_export_and_report(own, tmp_path):
    def records(system):
        commands = (["export"], ["export", "--replies"], ["report", "--json"])
        return [system.run(*command).stdout for command in commands]

    site, file = own.site(), tmp_path / "backup.zip"
    site.publish(1, 2, 3, 4)
    own.settle()
    visit(site, "5")
    visit(site, "6")
    site.view(3, reader="7")
    for account, anonymous in ("57", "68"):
        kind, body = encoder.to_exact_body(Login(site.publisher, reader=account, anonymous=anonymous))
        assert own.post(form.wrap(kind, body))[0] == 200
    own.settle()
    profile, offer = PublicProfile({"tea": 1.0}, ""), MatchedArticle("1", {"tea": 1}, FullText("", "", ""))
    with own.stores() as stores:
        ProfileStore(stores.mongo, site.publisher).register("6", profile)
        ProfileStore(stores.mongo, site.publisher).offer(offer, [name_of("6")])
        # Newer than all that came through the streams, and in a partition that has had no message.
        unused = next(id for id in "abcdefg" if not stores.streams.archived()[keys.partition_of(id)])
        time.sleep(1.1)  # an import places nothing within the last second
        late = View(unused, stores.registry.now(), article="1")
        assert Importer(stores).run([late]).views == 1
        stores.mongo["any_other"].insert_one(key := {"_id": "k", "format": 1, "x": 2**62})
    before = records(own)
    assert sum(row["clicks"] for row in json.loads(before[2])) >= 2
    assert own.run("backup", str(file)).returncode == 0
    assert file.stat().st_mode & 0o077 == 0
    assert "stop the system first" in own.run("restore", str(file), "--replace").stderr

    copy = Running(tmp_path / "copy", LONG_DEADLINE + "gateways = 1")
    with opened(copy.settings, create=True) as stores:  # so that each command need not start them
        assert copy.run("restore", str(file)).returncode == 0
        assert records(copy) == before
        profiles = ProfileStore(stores.mongo, site.publisher)
        assert profiles.collect("6", 0) == (profile, {1: offer}, 1, 1)
        assert stores.mongo["any_other"].find_one() == key

        forget(stores, copy.settings, ["8"], None)  # who logged in as 6
        assert not profiles.count_profiles()
        asked = ErasureRequests(stores.mongo).add("later", site.publisher, "9", DAY)
        with pytest.raises(UserError, match="--replace"):
            backups.restore(stores, file, backups.verify(file), replace=False)
        backups.restore(stores, file, backups.verify(file), replace=True)
        assert {"5", "6"} & set(stores.archive.messages.distinct("reader")) == {"5"}
        assert not profiles.count_profiles()
        assert stores.mongo.logins.distinct("anonymous") == ["7"]
        assert ErasureRequests(stores.mongo).pending() == [asked]
    with copy:
        eventually(lambda: sorted(copy.site(site.publisher).ask(reader="5")) == [4])


def test_a_restore_is_whole_or_refused_and_undoes_no_revocation_nor_misleads_an_export(tmp_path, monkeypatch):
    def import_view(article):
        assert Importer(stores).run([View("p", time, article=article)]).views == 1

    def exported(folder):
        return exporting.export(stores, tmp_path / folder, exporting.Selection("csv"))["views"]

    def interrupt(*_):
        raise KeyboardInterrupt

    system, file, time = Running(tmp_path / "data"), tmp_path / "backup.zip", now() - DAY
    with opened(system.settings, create=True) as stores:
        revoked, _ = (ApiKeys(stores).create("p", "write") for _ in range(2))
        import_view("saved")
        backups.back_up(stores, file)
        assert exported("before") == 1
        ApiKeys(stores).revoke(revoked)
        import_view("taken back")
        assert exported("after") == 2
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(backups, "_load", interrupt)
            backups.restore(stores, file, backups.verify(file), replace=True)
        assert "a restore has not finished" in system.run("backup", str(file), "--replace").stderr
        assert "Restored 1 messages" in system.run("restore", str(file)).stdout
        assert sorted(bool(key.revoked) for key in ApiKeys(stores).listed()) == [False, True]
        import_view("new")  # the second import, as the one taken back was
        assert exported("before") == 1
        with pytest.raises(UserError, match="export to a new folder"):
            exported("after")

        spool = Spool(system.folder / "spool")  # as a gateway leaves it that is killed
        spool.folder.mkdir()
        spool.add([Delivery("last", now(), orp.EVENT, View("p", reader=READER, article="4"), "{}")])
        spool.seal()
        stores.mongo.recount_1_readers.insert_one({"publisher": "p", "reader": READER})  # and a recount
        assert not any("recount" in name for name in backups.back_up(stores, file).collections)
        assert "unknown publisher 'pp'" in system.run("forget", READER, "--publisher", "pp").stderr
        assert "Erased 1 messages" in system.run("forget", READER).stdout
        assert places_naming(system, READER) == set() and not spool.files()

    (system.folder / "mongodb").rename(tmp_path / "moved")
    assert "the archive is gone" in system.run("backup", str(file), "--replace").stderr


def test_a_damaged_or_newer_backup_is_refused_before_anything_is_touched(tmp_path):
    (damaged := tmp_path / "damaged.zip").write_bytes(b"PK nonsense")
    with zipfile.ZipFile(newer := tmp_path / "newer.zip", "w") as file:
        file.writestr("manifest.json", '{"format": 2}')
    for path, cause in ((damaged, "is damaged"), (newer, "newer.zip has format 2")):
        with pytest.raises(UserError, match=cause):
            backups.verify(path)


def test_newer_data_is_refused_by_name(own):
    with own.stores() as stores:
        stores.redis.set(keys.FORMAT_KEY, keys.FORMAT + 1)
        assert f"Redis has format {keys.FORMAT + 1}" in own.run("gateway").stderr
        stores.redis.delete(keys.FORMAT_KEY)
        stores.mongo[formats.COLLECTION].update_one({}, {"$inc": {"format": 1}})
        for command in "export", "dashboard", "worker":
            assert f"MongoDB has format {formats.MONGODB + 1}" in own.run(command).stderr
        stores.mongo[formats.COLLECTION].drop()


def test_a_command_waits_out_a_silent_scan(own, monkeypatch):
    monkeypatch.setattr(connect, "_MONGO_SOCKET_TIMEOUT_MS", 200)
    [mongodb] = own.processes()["mongodb"]
    with opened(own.settings) as stores:
        suspend(mongodb)
        Timer(1.5, mongodb.resume).start()
        assert stores.archive.of_readers(["nobody"], None) == {}


def test_the_doctor_gives_a_remedy_for_each_finding(own, tmp_path):
    def findings(*where):
        done = own.command("doctor", "--json", "--dir", str(own.folder), *where)
        found = [
            each for each in json.loads(done.stdout) if each["level"] != "ok" and each["subject"] != "Disk"
        ]
        assert all(each["remedy"] for each in found)
        return done.returncode, " ".join(each["text"] for each in found)

    own.settle()
    assert findings() == (0, "")
    (wrong := tmp_path / "wrong.toml").write_text('recommender = "trendin"')
    with own.stores() as stores:
        stores.redis.config_set("maxmemory-policy", "allkeys-lru")
        status, texts = findings("--config", str(wrong))
        stores.redis.config_set("maxmemory-policy", "volatile-lru")
    assert (status, "did you mean 'trending'" in texts, "allkeys-lru can evict" in texts) == (1, True, True)


def test_the_doctor_tells_a_redis_that_cannot_write_from_one_that_is_stopped(own):
    blocked = own.folder / "redis" / "dump.rdb"
    blocked.mkdir()
    with own.stores() as stores:
        stores.redis.config_set("save", "86400 1")
        stores.redis.bgsave()
        try:
            eventually(lambda: stores.redis.info()["rdb_last_bgsave_status"] == "err")
            findings = [each for each in doctor.examine(own.settings) if each.level == "problem"]
        finally:
            blocked.rmdir()
            stores.redis.save()
            stores.redis.config_set("save", "")
    assert [finding.text for finding in findings] == ["it cannot write its file"]


def test_the_doctor_finds_a_gateway_that_nginx_cannot_reach():
    def texts(nginx_host):
        members = [
            ServiceInstance("gateway", [], "127.0.1.1:8071", "a"),
            ServiceInstance("nginx", [], "", nginx_host),
        ]
        return " ".join(finding.text for finding in doctor._processes(members))

    assert "cannot reach" in texts("b") and "cannot reach" not in texts("a")


def test_retention_deletes_by_receipt_and_keeps_articles(own):
    site = own.site()
    site.publish(1)
    site.view(1, reader=8)
    own.settle()
    own.configure('gateways = 1\nretention = "2s"')
    restart(own)
    with own.stores() as stores:
        eventually(lambda: set(stores.archive.messages.distinct("kind")) == {orp.ITEM})
        eventually(lambda: not stores.redis.keys("*:read:*"))
