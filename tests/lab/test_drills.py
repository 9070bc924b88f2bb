"""The drills in their short forms. They judge what is lost, and leave speed to be read from the report."""

import json
import os
import subprocess
import sys

import pytest

from readnext import packing, process
from readnext.durations import HOUR
from readnext.lab.drills import faults, hosts, memory_growth
from readnext.local import programs
from readnext.recommenders import registry
from readnext.recommenders.base import Publisher
from readnext.recommenders.learner import Learner

pytestmark = pytest.mark.timeout(900)


def drill(*arguments):
    done = subprocess.run([*process.COMMAND, "drill", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def outcomes():
    # Lightly, since other tests share the machine.
    report = drill("faults", "--short", "--rate", "100", "--recommender", "read-next", "--json")
    return {outcome["fault"]: outcome for outcome in json.loads(report)}


@pytest.mark.parametrize(
    "fault",
    [fault.name for fault in faults.FAULTS if fault.is_in_short],
)
def test_nothing_is_lost_or_doubled(outcomes, fault):
    if fault not in outcomes:
        pytest.skip(hosts.why_unavailable())
    account = outcomes[fault]["account"]
    assert account["acknowledged"] > 50 and account["clicks"] > 0
    assert (account["lost"], account["doubled"], account["unacknowledged"]) == (0, 0, 0)
    assert (account["clicks_counted"], account["replies_counted"]) == (account["clicks"], account["replies"])
    assert outcomes[fault]["lists_are_right"] is not False


def test_lists_are_held_against_an_undisturbed_workers(outcomes):
    assert any(outcome["lists_are_right"] for outcome in outcomes.values())


def test_the_servers_are_installed_before_the_drill_leaves_the_network(monkeypatch):
    located = []
    monkeypatch.setattr(programs, "locate", located.append)
    monkeypatch.setattr(os, "execvp", lambda *_: sys.exit())
    monkeypatch.setenv("DRILL_IS_ISOLATED", "")
    with pytest.raises(SystemExit):
        hosts.isolate()
    assert sorted(located) == ["mongod", "nginx", "redis-server"]


def test_a_workers_state_levels_off_over_months_but_for_the_record_of_inactive_articles():
    recommenders = {registry.DEFAULT: registry.create(registry.DEFAULT)}
    learner, sizes = Learner(Publisher("1"), recommenders, publish_every=6 * HOUR), []
    for number, message in enumerate(memory_growth.months(80_000), 1):
        if learner.is_due(message.time):
            learner.publish()
        learner.add(message)
        if number % 20_000 == 0:
            learner.publish()
            sizes.append(len(learner.dump()) - len(packing.pack(learner.catalogue.inactive)))
    assert sizes[-1] < 1.05 * sizes[1]


def test_the_memory_drill_samples_every_process():
    samples = json.loads(drill("memory", "--messages", "2000", "--json"))
    assert [sample["messages"] for sample in samples] == list(range(200, 2001, 200))
    assert {"gateway", "redis", "worker models"} <= samples[-1]["megabytes"].keys()
