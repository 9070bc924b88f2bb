"""What one address can do to the figures with a public key. Each address here is one of loopback's."""

import csv
import json
from itertools import count, islice

import pytest

from readnext.analytics.address_quota import MAX_CLICKS, MAX_READERS, MAX_REQUESTS
from readnext.experiments.phases import Split
from readnext.storage.mongo.experiments import ExperimentStore, read_plan
from readnext.storage.mongo.metrics import MetricsStore
from readnext.storage.redis.streams import encode
from readnext.workers.jobs.experiment_controller import _bandit_shares
from tests.api_support import Api
from tests.support import LONG_DEADLINE, Running, avoid_midnight

FORGER, OFFICE = "127.66.66.66", "127.77.77.77"


class Trial:
    """An experiment on two variants, both of which offer all six articles."""

    def __init__(self, system, *options):
        avoid_midnight()
        self.system, self.api = system, Api(system)
        self.publisher = self.api.publisher
        self.api.publish(*"abcdef")
        self.run("experiment", "start", self.publisher, "x", "a=most-recent", "b=popular", *options)
        system.settle()
        with system.stores() as stores:
            self._split = Split(ExperimentStore(stores.mongo).latest(self.publisher))
        self._ids = (f"{number:032x}" for number in count())
        self._homes = (f"127.1.{number // 250}.{number % 250 + 1}" for number in count())

    def run(self, *arguments):
        done = self.system.run(*arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def readers(self, number, variant):
        """New ids that are dealt to a variant, which anyone can work out."""
        return list(
            islice((id for id in self._ids if "ab"[self._split.assign(f"web:{id}")] == variant), number)
        )

    def visit(self, source, reader="", clicks=0, query=""):
        reply = self.call(source, "GET", f"recommendations?reader={reader}{query}")
        assert len(reply["items"]) == 6
        for item in reply["items"][:clicks]:
            self.send(source, type="click", article=item["id"], reply=reply["id"], reader=reader)
        return reply["id"]

    def send(self, source, /, **event):
        self.call(source, "POST", "events", [event])

    def call(self, source, *arguments):
        return self.api.ok(*arguments, key=self.api.public, source=source)

    def visit_from_homes(self, number, variant, clickers):
        for at, reader in enumerate(self.readers(number, variant)):
            self.visit(next(self._homes), reader, clicks=at < clickers)

    def shown(self, *options):
        self.system.settle()
        return json.loads(self.run("experiment", "show", self.publisher, "--json", *options))

    def report(self, *options):
        self.system.settle()
        command = "report", "--publisher", self.publisher, "--by", "publisher", "--json"
        return json.loads(self.run(*command, *options))[0]


def pick(row, *keys):
    return tuple(row[key] for key in keys)


def test_200_invented_readers_get_no_verdict_and_are_shown_as_set_aside(system):
    trial = Trial(system)
    for variant in "ab":
        trial.visit_from_homes(120, variant, clickers=25)
    for one, other in zip(trial.readers(100, "a"), trial.readers(100, "b"), strict=True):
        trial.visit(FORGER, one)
        trial.visit(FORGER, other, clicks=1)

    shown, report = trial.shown(), trial.report()
    assert shown["verdict"]["kind"] == "open"
    assert [pick(row, "readers", "clicks") for row in shown["variants"]] == [(122, 25), (121, 26)]
    assert [pick(row, "requests", "clicks") for row in shown["set_aside"]] == [(98, 0), (99, 99)]
    assert pick(report, "requests", "clicks", "not_shown") == (240 + MAX_REQUESTS, 50 + MAX_CLICKS, 0)
    assert pick(report, "set_aside_requests", "set_aside_clicks") == (150, 85)
    assert (shown, report) == (trial.shown("--recompute"), trial.report("--recompute"))

    assert "\nSet aside\n" in trial.run("experiment", "show", trial.publisher)
    by_device = system.run("report", "--publisher", trial.publisher, "--by", "device", "--csv")
    assert "Set aside: 150 requests and 85 clicks" in by_device.stderr
    for path, text in (("/", "Requests set aside"), ("/experiment", "<h2>Set aside</h2>")):
        assert text in system.http("GET", f"{path}?publisher={trial.publisher}")[1]
    download = system.http("GET", f"/?publisher={trial.publisher}&csv=recommender")[1]
    assert {row["set_aside_clicks"] for row in csv.DictReader(download.splitlines())} == {"0", "85"}
    with system.stores() as stores:
        for name in stores.mongo.list_collection_names():
            assert FORGER not in str(list(stores.mongo[name].find())), name
        replies = stores.archive.deliveries(trial.publisher, replies=True)
        assert FORGER.encode() not in encode([each.message for each in replies])

    trial.visit_from_homes(100, "b", clickers=100)  # from a hundred addresses, the same clicks decide it
    trial.visit_from_homes(100, "a", clickers=0)
    assert trial.shown()["verdict"]["winner"] == "b"


@pytest.mark.parametrize("means", ["clicks", "replies", "shown"])
def test_a_whole_allowance_spent_on_one_variant_gets_no_verdict(system, means):
    trial = Trial(system)
    for variant in "ab":
        trial.visit_from_homes(110, variant, clickers=40)
    # Its first readers are those whom the verdict takes, so they come again and again.
    for reader in trial.readers(MAX_READERS, "b") * 20 + trial.readers(100, "b"):
        if means == "shown":
            trial.send(FORGER, type="shown", reply=trial.visit(FORGER, reader, query="&reports_shown=true"))
        else:
            trial.visit(FORGER, reader, clicks=2 * (means == "clicks"))
    shown = trial.shown()
    assert shown["verdict"]["kind"] == "open"
    assert [pick(row, "readers", "requests", "clicks") for row in shown["variants"]] == [
        (110, 110, 40),
        (110 + MAX_READERS, 110 + MAX_REQUESTS, 40 + MAX_CLICKS * (means == "clicks")),
    ]


def test_one_address_does_not_steer_a_bandit(system):
    trial = Trial(system, "--bandit")
    for reader in trial.readers(100, "b"):
        trial.visit(FORGER, reader, clicks=2)
    assert trial.shown()["variants"][1]["clicks"] == MAX_CLICKS
    with system.stores() as stores:
        phase = read_plan(stores.redis, trial.publisher).phase
        evidence = MetricsStore(stores.mongo).of_phase(trial.publisher, phase.number)
    assert _bandit_shares(phase, phase.floor, evidence) == phase.shares == [0.5, 0.5]


def test_an_office_gets_lists_and_is_sampled_in_the_shares_of_the_variants(system):
    trial = Trial(system, "--weights", "80,20")
    for _ in range(40):
        for reader in trial.readers(4, "a") + trial.readers(1, "b"):
            trial.visit(OFFICE, reader)
    assert [row["requests"] for row in trial.shown()["set_aside"]] == [160 - MAX_READERS, 40]
    rows = json.loads(trial.run("report", "--publisher", trial.publisher, "--json"))
    assert [pick(row, "requests", "set_aside_requests") for row in rows] == [(40, 120), (10, 30)]


def test_the_lists_that_others_got_are_out_of_an_addresss_reach(system):
    trial = Trial(system)
    for _ in range(80):
        trial.api.ask(article="a")  # by the publisher's server, for unknown readers
    trial.send(FORGER, type="shown", source="a", articles=["other"])
    for _ in range(20):
        trial.send(FORGER, type="click", source="a", article="f")
    assert pick(trial.report(), "requests", "clicks") == (80, 0)

    for _ in range(80):  # its pages hold the ids of its lists
        id = trial.api.reply(reports_shown="true")["id"]
        trial.send(FORGER, type="shown", reply=id)
        trial.send(FORGER, type="click", reply=id, article="f")
    assert pick(trial.report(), "requests", "clicks") == (80 + MAX_REQUESTS, MAX_CLICKS)


def test_neither_a_second_gateway_nor_a_restart_renews_an_allowance(tmp_path):
    """Requests and events reach different gateways, and each start brings new ones."""
    with Running(tmp_path, LONG_DEADLINE) as system:
        trial = Trial(system)
        for reader in trial.readers(40, "b"):
            trial.visit(FORGER, reader, clicks=1)
        system.stop()
        system.start()
        for reader in trial.readers(40, "b"):
            trial.visit(FORGER, reader, clicks=1)
        assert trial.shown()["variants"][1]["readers"] == MAX_READERS
        assert pick(trial.report(), "requests", "clicks") == (MAX_REQUESTS, MAX_CLICKS)
