"""Experiments from the command line, on a running system."""

import json
from collections import Counter

import pytest

from readnext.experiments.phases import Split, Variant
from readnext.feed.messages import Click
from readnext.serving.placements import Placement
from readnext.storage.mongo.experiments import ExperimentStore, read_plan
from readnext.storage.mongo.placements import PlacementStore
from tests.api_support import Api
from tests.support import eventually, suspend

NEWEST, MOST_READ = [3], [1]


@pytest.fixture
def site(system):
    """Its two recommenders can be told apart by their first article."""
    site = system.site()
    for article in (1, 2, 3):
        site.publish(article)
    site.view(1, times=9)
    system.settle()
    return site


def run(site, command, *arguments):
    done = site.system.run("experiment", command, site.publisher, *arguments)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout) if "--json" in arguments else done.stdout.strip()


def test_start_reweight_and_promote_with_no_restart(system, site):
    said = run(site, "start", "x", "old=popular:window=2h", "most-recent")
    assert said == "Phase 1 has begun, serving popular:window=2h and most-recent."
    system.settle()
    with system.stores() as stores:
        split = Split(ExperimentStore(stores.mongo).latest(site.publisher))
    places = {reader: split.assign(str(reader)) for reader in range(1, 41)}
    for reader, place in [*places.items()] * 2:
        assert site.ask(reader=reader, limit=1) == (MOST_READ, NEWEST)[place]
    assert run(site, "which", "7") == ("old", "most-recent")[places[7]]
    unknown = Counter(site.ask(limit=1)[0] for _ in range(40))
    shown = run(site, "show", "--json")
    sizes = Counter(places.values())
    assert [(row["readers"], row["requests"]) for row in shown["variants"]] == [
        (sizes[n], 2 * sizes[n]) for n in (0, 1)
    ]
    assert [row["requests"] for row in shown["unknown"]] == [unknown[1], unknown[3]]
    assert min(unknown[1], unknown[3]) > 0
    assert (shown["verdict"]["kind"], shown["mixed"]) == ("early", 0)

    run(site, "reweight", "most-recent=1000000")
    eventually(lambda: site.ask(reader=min(places, key=places.get), limit=1) == NEWEST)
    assert "phase 2 (serving)" in run(site, "show")
    run(site, "promote", "old")
    eventually(lambda: site.ask(limit=1) == MOST_READ)
    last = system.replies(site.publisher)[-1]
    assert (last["recommender"], last["phase"], last["variant"]) == ("popular:window=2h", 0, "")
    log = [(row["action"], row["state"]) for row in run(site, "log", "--json")]
    assert log == [("promote", "serving"), ("reweight", "ended"), ("start", "ended")]


def test_a_phase_waits_for_its_models(system, site):
    [models] = system.processes()["worker models"]
    with system.stores() as stores:
        suspend(models)
        try:
            variants = [Variant("a", "most-recent"), Variant("b", "ring")]
            ExperimentStore(stores.mongo).change(
                site.publisher, "test", lambda phase: phase.start("x", variants)
            )
            site.ask()
        finally:
            models.resume()
        eventually(
            lambda: site.ask() and (plan := read_plan(stores.redis, site.publisher)) and plan.phase.number
        )
    system.settle()
    site.ask()
    replies = system.replies(site.publisher)
    assert (replies[0]["phase"], replies[-1]["phase"]) == (0, 1)
    assert all(reply["filled_by"][0] == reply["recommender"] for reply in replies if reply["phase"])


def test_a_bandit_moves_traffic_to_the_variant_that_earns_clicks(system, site):
    run(site, "start", "x", "popular", "most-recent", "--bandit", "--floor", "0.1")
    system.settle()
    for reader in range(1, 101):
        if site.ask(reader=reader, limit=1) == NEWEST:
            system.send(Click(site.publisher, reader=str(reader), clicked="3"))
    with system.stores() as stores:
        eventually(lambda: read_plan(stores.redis, site.publisher).phase.shares == [0.1, 0.9])
    system.settle()
    assert 160 < sum(site.ask(reader=reader, limit=1) == NEWEST for reader in range(200, 400)) < 198
    assert run(site, "show", "--json")["verdict"]["kind"] == "bandit"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("experiment", "start", "1", "x", "popular", "populr"), "did you mean 'popular'"),
        (("experiment", "start", "1", "x", "popular", "ring", "--weights", "1"), "2 variants, but 1 weights"),
        (("report", "--by", "devise"), "did you mean 'device'"),
    ],
)
def test_bad_input_gets_one_line(system, arguments, cause):
    done = system.run(*arguments)
    [line] = done.stderr.splitlines()
    assert cause in line
    assert done.returncode == 1


def test_interleaving_gives_a_verdict_on_anonymous_orp_traffic(system, site):
    run(site, "start", "x", "popular", "most-recent", "--interleave")
    system.settle()
    lists = Counter(tuple(site.ask(limit=2, widget=str(number))) for number in range(1, 121))
    assert lists.keys() == {(1, 3), (3, 1)}
    for number in range(1, 121):
        system.send(Click(site.publisher, clicked="3" if number > 20 else "1", widget=str(number)))
    shown = run(site, "show", "--json")
    assert [(row["slots"], row["votes"]) for row in shown["variants"]] == [(120, 20), (120, 100)]
    assert shown["verdict"]["winner"] == "most-recent"
    assert run(site, "which", "7") == "interleaved"


def test_placements_run_independent_experiments_with_a_holdout_and_the_sites_own_list(system):
    api = Api(system)
    api.publish(*"abc")
    with system.stores() as stores:
        PlacementStore(stores).put(api.publisher, system.settings, "side", Placement())
    assert api.reply()["variant"] is None
    run(api, "start", "x", "most-recent", "none", "--goal", "conversion:paid")
    run(api, "start", "x", "ours=most-recent", "theirs=external", "--placement", "side")
    system.settle()
    pairs = Counter()
    for reader in map(str, range(80)):
        main, side = (api.reply(reader=reader, placement=name) for name in ("default", "side"))
        pairs[main["variant"], side["variant"]] += 1
        assert (bool(main["items"]), main["external"]) == (main["variant"] != "none", False)
        assert (not side["items"], side["external"]) == (side["variant"] == "theirs",) * 2
        events = [{"type": "read", "article": "a", "seconds": 12.4}]
        if side["external"]:
            about = {"reply": side["id"]}
            events += [
                {"type": "shown", "articles": ["a", "b"]} | about,
                {"type": "click", "article": "b"} | about,
            ]
        if main["items"]:
            events += [{"type": "conversion", "name": "paid"}]
        api.report(*(event | {"reader": reader} for event in events))
    assert len(pairs) == 4
    results = [(row["goal"], row["result"]) for row in run(api, "show", "--json")["goals"]]
    assert results[:2] == [("Conversion: paid", "100.00%"), ("Conversion: paid", "0.00%")]
    assert results[2:] == [("Reading time per reader", "12.0 s")] * 2
    shown = run(api, "show", "--json", "--placement", "side")
    assert [row["ctr"] for row in shown["variants"]] == [0, 1]
    run(api, "stop")
    system.settle()
    assert (api.reply()["variant"], bool(api.reply(placement="side")["variant"])) == (None, True)
    refused = system.run("experiment", "start", api.publisher, "x", "popular", "ring", "--placement", "sdie")
    assert "did you mean 'side'" in refused.stderr
