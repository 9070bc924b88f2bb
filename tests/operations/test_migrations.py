"""Migrations on real stores. A made-up later version stands in, whose steps can be watched."""

import subprocess
import sys

import pytest

from readnext import __version__
from readnext.errors import UserError
from readnext.local.stores import opened
from readnext.operations.migrations import MIGRATIONS
from readnext.storage import formats
from readnext.storage.redis.service_registry import ServiceInstance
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
