"""What is missing is waited for or named: publishers without room, lists not yet rebuilt, stores in use."""

import json
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from itertools import count, islice

import pytest

from readnext import process
from readnext.experiments.phases import Variant
from readnext.local.stores import are_up, opened
from readnext.recommenders import registry
from readnext.storage import health
from readnext.storage.connect import OUTAGES
from readnext.storage.mongo.editorial import RuleStore
from readnext.storage.mongo.experiments import ExperimentStore
from readnext.storage.redis import keys
from readnext.storage.redis.leases import WorkUnit
from readnext.storage.redis.state_parts import CARDS
from tests.api_support import Api
from tests.operations.test_importing import table
from tests.support import LONG_DEADLINE, Running, eventually, now, suspend
from tests.system.test_outages import paused


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    with Running(tmp_path_factory.mktemp("readiness"), LONG_DEADLINE) as running:
        yield running


@contextmanager
def running(system, *arguments):
    command = [*process.COMMAND, *map(str, arguments), "--dir", str(system.folder)]
    with subprocess.Popen(
        command, env=system.env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as child:
        try:
            yield child
        finally:
            child.terminate()


def test_a_missing_model_is_named(own):
    site = own.site()
    with paused(own, "worker models"):
        site.publish(1)
        [row] = [line for line in own.run("status").stdout.splitlines() if line.startswith(site.publisher)]
        assert f"{registry.DEFAULT} is missing" in row
        assert f"{registry.DEFAULT} of publisher '{site.publisher}'" in own.run("doctor").stdout
        assert f"Lists are missing, at publisher {site.publisher}" in own.http("GET", "/health")[1]
        assert "readnext_list_missing{" in own.http("GET", "/metrics")[1]
    own.settle()
    assert json.loads(own.run("status", "--json").stdout)["missing"] == []


def test_ready_means_that_a_restored_system_has_its_lists_keys_and_rules(own, tmp_path):
    api = Api(own)
    api.publish("a", "b", "c")
    api.ok("DELETE", "articles/b")
    with own.stores() as stores:
        RuleStore(stores).block_article(api.publisher, "c")
    assert own.run("backup", str(file := tmp_path / "backup.zip")).returncode == 0
    api.system = Running(tmp_path / "copy", LONG_DEADLINE)
    assert api.system.run("restore", str(file)).returncode == 0
    with api.system, api.system.stores() as stores:
        assert health.check(stores, api.system.settings.recommenders_of).missing == []
        assert api.ask() == ["a"]


def test_the_port_waits_for_the_catalogue_and_ready_for_the_models_and_both_say_so(own):
    def has_logged(text, *jobs):
        with suppress(*OUTAGES):
            units = [WorkUnit(job, keys.partition_of(site.publisher)) for job in jobs]
            stores.leases.take(units, "a slow worker", by_force=True)
        return re.search(f"{text}: .*{jobs[0]} of '{site.publisher}'", own.log.read_text())

    site = own.site()
    site.publish(1, 2)
    own.settle()
    with own.stores() as stores, ThreadPoolExecutor(1) as aside:
        suspend(own.processes()["worker archive catalogue"][0])
        site.publish(2, withdrawn=True)
        suspend(own.processes()["up"][0])
        own.processes()["worker archive catalogue"][0].kill()
        own.process.terminate()
        own.processes()["up"][0].resume()
        own.process.wait()

        def watch():
            eventually(lambda: has_logged("once these catch up", CARDS, registry.DEFAULT), 90)
            assert not own.is_ready()
            eventually(lambda: has_logged("rebuilding", registry.DEFAULT), 90)
            assert site.ask() == [1]
            assert "readnext is ready" not in own.log.read_text()

        watching = aside.submit(watch)
        own.start()
        watching.result()


def test_stray_ids_lock_out_no_publisher_that_an_operator_has_set_up(own, tmp_path):
    with own.stores() as stores:  # an earlier test's publisher would have a stray turned away too
        partition = next(each for each in range(keys.PARTITIONS) if not stores.streams.admitted(each))
    ids = (id for n in count() if keys.partition_of(id := f"p{n}") == partition)
    strays, (keyed, ruled, tested, imported, unknown) = list(islice(ids, 32)), islice(ids, 5)
    for id in (*strays, unknown):
        own.site(id).view(1)
    for text in (own.run("status").stdout, own.run("doctor").stdout):
        assert f"gets no lists: '{unknown}'" in text
    eventually(lambda: "gets no lists" in own.log.read_text(), 90)

    api = Api(own, keyed)
    api.publish("a")
    assert api.ask() == ["a"]
    assert own.run("import", table(tmp_path, now() - 60_000), "--publisher", imported).returncode == 0
    with own.stores() as stores:
        RuleStore(stores).block_article(ruled, "9")
        variants = [Variant(name, name, 1) for name in ("popular", "ring")]
        ExperimentStore(stores.mongo).change(tested, "a test", lambda phase: phase.start("x", variants))
        stores.streams.dismiss(imported)
        eventually(lambda: {ruled, tested, imported} <= stores.streams.admitted(partition))
    for id in (ruled, tested):
        own.site(id).publish(1)
        eventually(lambda id=id: own.site(id).ask() == [1])
    assert unknown in json.loads(own.run("status", "--json").stdout)["turned_away"]


def test_commands_and_up_share_a_stopped_systems_stores_whichever_ends_first(tmp_path):
    system = Running(tmp_path / "data")
    file = table(tmp_path, now() - 60_000)
    with running(system, "import", file, "--publisher", "first") as first:
        eventually(lambda: are_up(system.settings))
        first.send_signal(signal.SIGSTOP)  # so that it cannot finish before the others have begun
        with opened(system.settings) as stores, running(system, "import", file, "--publisher", "2") as second:
            first.send_signal(signal.SIGCONT)
            assert (first.wait(), second.wait()) == (0, 0)
            assert stores.archive.messages.count_documents({}) == 2 * 47
    assert not are_up(system.settings)

    with ExitStack() as command:
        stores = command.enter_context(opened(system.settings))
        with running(system, "up") as up:
            assert "waiting for the commands" in up.stdout.readline()
            assert stores.redis.ping()
            command.close()
            assert any("readnext is ready" in line for line in up.stdout)
            with opened(system.settings) as stores:
                up.terminate()
                assert any("once the commands that use them end" in line for line in up.stdout)
                assert stores.archive.messages.count_documents({}) == 2 * 47
            assert up.wait() == 0
    assert not are_up(system.settings)
