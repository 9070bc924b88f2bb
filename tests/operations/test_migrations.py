"""Migrations on real stores. A made-up later version stands in, whose steps can be watched."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import pytest
import redis

from readnext import __version__
from readnext.catalogue.full_text import FullText
from readnext.errors import UserError
from readnext.local.stores import opened
from readnext.operations.migrations import MIGRATIONS, migrate
from readnext.storage import formats
from readnext.storage.mongo import profiles
from readnext.storage.redis import keys
from readnext.storage.redis.service_registry import ServiceInstance, ServiceRegistry
from readnext.storage.redis.streams import encode
from tests.support import Running, eventually

NOW = formats.MONGODB
LATER_VERSION = f"""
import os, time
from readnext import cli, process
from readnext.operations import migrations
from readnext.storage import formats

def migration(name):
    def run(stores):
        stores.mongo.trace.update_one({{"_id": 0}}, {{"$push": {{"ran": name}}}}, upsert=True)
        if os.environ.get("DIE_IN") == name:
            os.kill(os.getpid(), 9)
        time.sleep(0.5)
    return run

formats.MONGODB = {NOW + 2}
migrations.MIGRATIONS = {{{NOW + 2}: migration("second"), {NOW + 1}: migration("first")}}
process.COMMAND = (process.COMMAND[0], __file__)
cli.main()
"""


@pytest.fixture(scope="module")
def system(tmp_path_factory):
    system = Running(tmp_path_factory.mktemp("migrations"), 'gateways = 1\nrecommender = "popular"')
    (system.folder / "later.py").write_text(LATER_VERSION)
    return system


@pytest.fixture
def stores(system):
    """They outlive each command, as those of several hosts do."""
    with opened(system.settings, create=True) as stores:
        yield stores
        stores.mongo.trace.drop()
        formats.set_mongodb(stores.mongo, NOW)


def later(system, *arguments, **env):
    command = [sys.executable, system.folder / "later.py", *arguments, "--dir", system.folder]
    return subprocess.Popen(
        command, env=system.env | env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def finish(child):
    output = child.communicate()[0]
    return child.returncode, output


def state(stores):
    return formats.of_mongodb(stores.mongo), (stores.mongo.trace.find_one() or {}).get("ran", [])


def test_every_format_has_its_migration():
    assert sorted(MIGRATIONS) == list(range(2, formats.MONGODB + 1))


OLD, NEW = "readnext1:{7}:", keys.OF[7].prefix
PROFILE = profiles.PublicProfile({"tea": 1.0}, "")
OFFER = profiles.MatchedArticle("a", {"tea": 1}, FullText("Tea", "", ""))
ENTRIES = [(b"%d-%d" % (5 + n // 3, n % 3), {b"t": b"%d" % n, b"d": b"\xff"}) for n in range(250)]


def store_format_1(stores):
    """Publisher 1 is in partition 7."""
    client, name = stores.redis, profiles.name_of("token")
    client.flushall()
    for collection in profiles.PROFILES, profiles.ARTICLES, profiles.MARKS:
        stores.mongo[collection].delete_many({})
    formats.set_mongodb(stores.mongo, 1)
    with client.pipeline() as writes:
        writes.set(keys.FORMAT_KEY, 1)
        for id, fields in ENTRIES:
            writes.xadd(f"{OLD}stream", fields, id)
        writes.hset(f"{OLD}marks", "floor", "4-0")
        writes.zadd(f"{OLD}readers", {f"1:1:{n}": n for n in range(6000)})
        writes.zadd(f"{OLD}read:1:1:moving:{{3}}", {"a": 1}).expire(f"{OLD}read:1:1:moving:{{3}}", 1000)
        writes.rpush(f"{OLD}article_order", "unused")
        writes.hset(f"{OLD}filter:1:1:marks", mapping={"number": 2000, "position": 9})
        writes.hset(f"{OLD}filter:1:1:profiles", name, encode(PROFILE))
        writes.hset(f"{OLD}filter:1:1:articles", 2000 % 1024, encode(OFFER))
        writes.setbit(f"{OLD}filter:1:1:matches", 2000 % 1024 * 2**17 + int(name[:8], 16) % 2**17, 1)
        writes.xadd(f"{NEW}stream", {"d": "from a gateway that started too early"})
        writes.execute()


def test_format_1_arrives_whole_wherever_its_migration_is_interrupted(stores, monkeypatch):
    client, send = stores.redis, stores.redis.execute_command
    for allowed in count(1, 6):
        store_format_1(stores)
        left = iter(range(allowed))

        def failing(*words, left=left, **options):
            if next(left, None) is None:
                raise redis.ConnectionError
            return send(*words, **options)

        with monkeypatch.context() as patch, suppress(redis.ConnectionError):
            patch.setattr(client, "execute_command", failing)
            MIGRATIONS[2](stores)
        if was_interrupted := client.exists(keys.MIGRATING) or allowed == 1:
            with pytest.raises(UserError, match="Redis has format 1"):
                formats.check_redis(client)
        migrate(stores)
        assert client.xrange(f"{NEW}stream") == ENTRIES
        assert client.hgetall(f"{NEW}marks") == {b"floor": b"4-0"}
        assert client.zcard(f"{NEW}readers") == 6000
        assert 900 < client.ttl(f"{NEW}read:1:1:moving:{{3}}") <= 1000
        assert not client.keys("*article_order") and not client.keys("*:filter:*")
        assert {client.type(key) for key in client.keys("readnext1:*")} == {b"string"}
        store = profiles.ProfileStore(stores.mongo, "1")
        assert (store.collect("token", 0), store.position()) == ((PROFILE, {2000: OFFER}, 2000, 2000), 9)
        if not was_interrupted:
            break
    assert allowed > 40
    # What an older gateway does before it appends, and an older worker before it works.
    for command in ("ZADD", f"{OLD}recent", 1, "id"), ("HGETALL", "readnext1:{0}:leases"):
        with pytest.raises(redis.ResponseError, match="WRONGTYPE"):
            client.execute_command(*command)


def test_format_1_is_not_migrated_under_a_process_of_that_format(system, stores):
    store_format_1(stores)
    roster, member = (
        ServiceRegistry(stores.redis, lambda _: "readnext1:roster"),
        ServiceInstance("worker", []),
    )
    with ThreadPoolExecutor() as executor:
        roster.beat(member)
        migration = executor.submit(migrate, stores)
        eventually(lambda: roster.beat(member) or migration.done())
    assert "a worker is running" in str(migration.exception())
    assert stores.redis.xlen(f"{OLD}stream") == len(ENTRIES)
    stores.redis.flushall()


def test_several_commands_at_once_run_each_migration_once_and_in_order(system, stores):
    children = [later(system, *command) for command in (["migrate"], ["migrate"], ["key", "list"])]
    results = list(map(finish, children))
    assert [status for status, _ in results] == [0, 0, 0], results
    assert state(stores) == (NOW + 2, ["first", "second"])
    assert f"format {NOW + 2}, which readnext {__version__} uses" in results[0][1]
    assert f"MongoDB has format {NOW + 2}" in system.run("export").stderr


def test_a_killed_migration_is_resumed(system, stores):
    assert finish(later(system, "migrate", DIE_IN="second"))[0] == -9
    assert state(stores) == (NOW + 1, ["first", "second"])
    assert finish(later(system, "migrate"))[0] == 0
    assert state(stores) == (NOW + 2, ["first", "second", "second"])


def test_nothing_is_migrated_under_a_running_process_and_older_data_is_not_used(system, stores, monkeypatch):
    child, member = later(system, "migrate"), ServiceInstance("gateway", [], host="elsewhere")
    eventually(lambda: stores.registry.beat(member) or child.poll() is not None)
    stores.registry.leave(member)
    status, output = finish(child)
    assert (status, "a gateway is running on elsewhere" in output) == (1, True)

    monkeypatch.setattr(formats, "MONGODB", NOW + 1)
    with pytest.raises(UserError, match="run `readnext migrate`"):
        stores.check_formats()
    assert state(stores) == (NOW, [])


def test_a_restored_backup_is_migrated_also_in_stores_that_were_current(system, stores, tmp_path):
    file = tmp_path / "backup.zip"
    assert system.run("backup", str(file)).returncode == 0
    formats.set_mongodb(stores.mongo, NOW + 2)
    status, output = finish(later(system, "restore", file, "--replace"))
    assert status == 0, output
    assert state(stores) == (NOW + 2, ["first", "second"])


def test_up_migrates_before_it_serves(system):
    with opened(system.settings, create=True):
        pass
    child = later(system, "up")
    try:
        assert any("readnext is ready" in line for line in child.stdout)
        with system.stores() as stores:
            assert state(stores) == (NOW + 2, ["first", "second"])
    finally:
        child.terminate()
        finish(child)
