"""From messages to verdicts, through the real store, in batches of any size."""

from itertools import permutations

import pytest
from msgspec import structs

from readnext.analytics.reports.phase_results import PhaseResults
from readnext.durations import DAY, HOUR, MINUTE, SECOND
from readnext.experiments.phases import Phase, Variant
from readnext.feed.messages import Click, Engagement, Login, Reply, Shown, View
from readnext.storage.mongo.experiments import ExperimentStore
from readnext.storage.mongo.metrics import MetricsStore
from readnext.storage.redis.streams import position_at
from readnext.storage.stores import Stores
from readnext.workers.jobs.statistics import MetricsCounter

START = 1_700_000_000_000
each_batch_size = pytest.mark.parametrize("batch", [1, 1000])


class Bench:
    def __init__(self, stores, settings):
        self.settings, self.mongo, self.messages = settings, stores.mongo, []
        self.experiments, self.metrics = ExperimentStore(stores.mongo), MetricsStore(stores.mongo)

    def start(self, second="ring", placement="default", **options):
        variants = [Variant("a", "popular"), Variant("b", second)]
        self.phase = self.experiments.change(
            "p", "test", lambda phase: phase.start("x", variants, **options), placement
        )
        return self.phase

    def add(self, kind, after, reader, **fields):
        self.messages.append(kind("p", START + after, reader=reader, **fields))

    def reply(self, after, reader, variant, articles="", **fields):
        id, lists = (
            str(len(self.messages)),
            {"articles": tuple(articles), "filled_by": ("popular",) * len(articles)},
        )
        about = {
            "request": id,
            "phase": self.phase.number,
            "variant": variant,
            "share": 0.5,
            "article": "first",
        }
        self.add(Reply, after, reader, **about | lists | fields)
        return id

    def results(self, batch=1000):
        counter = MetricsCounter(self.metrics, self.settings, "p")
        for number, message in enumerate(sorted(self.messages, key=lambda message: message.time), 1):
            counter.add(position_at(message.time) + number, message)
            if number % batch == 0:
                counter.seal()
        counter.seal()
        counter.write()
        return PhaseResults(self.metrics, self.phase)


@pytest.fixture
def bench(system, site):
    with Stores(system.settings.redis, f"{system.settings.mongodb}/goals{site.publisher}") as stores:
        yield Bench(stores, system.settings)


def goals(results):
    [table] = (table for table in results.tables() if table.id == "goals")
    return {(row["goal"], row["variant"]): (row["readers"], row["result"]) for row in table.records()}


@each_batch_size
def test_goals_count_from_a_readers_first_request_until_the_phase_ends(bench, batch):
    bench.start("none", goal="conversion:paid")
    bench.experiments.open(bench.experiments.change("p", "test", Phase.stop), START + 20 * DAY)
    bench.add(View, -MINUTE, "ann", article="earlier")
    bench.add(Engagement, -MINUTE, "bob", conversion="paid")
    bench.add(View, 0, "stranger", article="first")
    for reader, variant in (("ann", "a"), ("bob", "b"), ("cy", "b"), (None, "b")):
        bench.reply(0, reader, variant, reports_shown=True)
    for after, article in ((SECOND, "first"), (MINUTE, "x"), (2 * MINUTE, "x"), (HOUR, "x"), (21 * DAY, "y")):
        bench.add(View, after, "ann", article=article)
    bench.add(View, 8 * DAY, "bob", article="x")
    for reader, seconds in (("ann", 20), ("ann", 25), ("cy", 3600), ("cy", 3600)):
        bench.add(Engagement, MINUTE, reader, seconds=seconds)
    for reader, name in (("ann", "newsletter"), ("cy", "paid"), ("cy", "paid")):
        bench.add(Engagement, DAY, reader, conversion=name)
    assert goals(bench.results(batch)) == {
        ("Conversion: paid", "a"): (1, "0.00%"),
        ("Conversion: paid", "b"): (2, "50.00%"),
        ("Page views per reader", "a"): (1, "3.00"),
        ("Page views per reader", "b"): (2, "1.50"),
        ("Reading time per reader", "a"): (1, "45.0 s"),
        ("Reading time per reader", "b"): (2, "3,000.0 s"),
        ("Return within a week", "a"): (1, "100.00%"),
        ("Return within a week", "b"): (2, "0.00%"),
    }


@each_batch_size
def test_a_reader_who_logs_in_and_subscribes_counts_once_for_their_first_variant(bench, batch):
    bench.start(goal="conversion:paid")
    orders = list(permutations((1, 2, 3)))
    for number, (login, request, conversion) in enumerate(orders):
        anonymous, account = f"web:{number}", str(number)
        bench.reply(0, anonymous, "b")
        bench.add(Engagement, SECOND, anonymous, seconds=20)
        bench.add(Login, login * MINUTE, account, anonymous=anonymous)
        bench.reply(request * MINUTE, account, "a")  # on the same page
        bench.add(Engagement, conversion * MINUTE, account, conversion="paid")
        bench.add(Engagement, 4 * MINUTE, account, seconds=10)
        bench.add(View, DAY, account, article="x")
    bench.reply(0, "other", "a")
    found = goals(bench.results(batch))
    assert found["Conversion: paid", "a"] == (1, "0.00%")
    assert {goal: result for (goal, variant), result in found.items() if variant == "b"} == {
        "Conversion: paid": (len(orders), "100.00%"),
        "Page views per reader": (len(orders), "2.00"),
        "Reading time per reader": (len(orders), "30.0 s"),
        "Return within a week": (len(orders), "100.00%"),
    }


@each_batch_size
def test_a_login_joins_only_what_one_person_did_since_their_first_request(bench, batch):
    bench.start(goal="conversion:paid")
    for reader in ("ann", "web:1"):  # before the experiment
        bench.add(Engagement, -MINUTE, reader, conversion="paid")
    bench.add(Login, -SECOND, "ann", anonymous="web:1")
    bench.reply(0, "ann", "a")
    bench.reply(0, "bob", "a")
    bench.reply(DAY, "web:2", "b", article="x")  # on a shared computer
    bench.add(View, 8 * DAY, "bob", article="y")  # too late to be a return itself
    bench.add(Login, 9 * DAY, "bob", anonymous="web:2")
    bench.reply(0, "web:3", "b")
    bench.reply(10 * DAY, "web:2", "b")  # the next person
    bench.add(Engagement, 10 * DAY + MINUTE, "web:2", conversion="paid")
    assert goals(bench.results(batch)) == {
        ("Conversion: paid", "a"): (2, "0.00%"),
        ("Conversion: paid", "b"): (1, "0.00%"),
        ("Page views per reader", "a"): (2, "2.00"),
        ("Page views per reader", "b"): (1, "1.00"),
        ("Return within a week", "a"): (2, "50.00%"),
        ("Return within a week", "b"): (1, "0.00%"),
    }


def test_a_winner_comes_with_a_warning_if_a_guardrail_is_worse(bench):
    bench.start(goal="views")
    for number in range(600):
        reader, is_b = str(number), number % 2
        bench.reply(0, reader, "ab"[is_b])
        bench.add(Engagement, SECOND, reader, seconds=(60, 30)[is_b] + number % 7)
        if number % 3 == 0 or is_b:
            bench.add(View, SECOND, reader, article="x")
    verdict = bench.results().verdict
    assert (verdict.winner, verdict.lifts["b"].estimate) == ("b", pytest.approx(0.5))
    assert "Guardrail: b has 47.6% fewer seconds of reading per reader" in verdict.reason


@each_batch_size
def test_one_address_has_three_readers_in_a_goal(bench, batch):
    bench.start(goal="conversion:paid")
    for number in range(10):
        bench.add(Engagement, -MINUTE, str(number), conversion="paid")
        for after in (number, HOUR + number):
            bench.reply(after, str(number), "b", sender="today", phase_sender="forger", reports_shown=True)
        bench.add(Engagement, MINUTE, str(number), conversion="paid")
    assert goals(bench.results(batch))["Conversion: paid", "b"] == (3, "100.00%")


@each_batch_size
def test_logging_in_gives_an_address_no_more_readers_and_costs_it_none(bench, batch):
    bench.start(goal="conversion:paid")
    public = {"sender": "today", "phase_sender": "forger", "reports_shown": True}
    bench.reply(0, "ann", "a", reports_shown=True)  # through the publisher's server
    bench.reply(1, "ann", "a", **public)
    for number in range(10):
        bench.reply((number + 1) * MINUTE, f"web:{number % 4}", "b", **public)
        bench.add(Login, (number + 1) * MINUTE + 1, f"account {number}", anonymous=f"web:{number % 4}")
    found = goals(bench.results(batch))
    assert [found["Conversion: paid", variant][0] for variant in "ab"] == [1, 3]


def test_a_variant_that_makes_readers_log_in_does_not_break_the_split(bench):
    bench.start(goal="views")
    for number in range(400):
        bench.reply(0, str(number), "ab"[number % 2])
        bench.reply(HOUR, f"web:{number}", "ab"[number // 200])
        if number >= 200:
            bench.add(Login, HOUR + 1, str(number), anonymous=f"web:{number}")
    results = bench.results()
    assert [goals(results)["Page views per reader", variant][0] for variant in "ab"] == [400, 200]
    assert results.verdict.split_p == pytest.approx(1)


@each_batch_size
def test_a_reader_a_list_or_an_address_has_one_vote(bench, batch):
    bench.start(is_interleaved=True)

    def visit(reader, clicked, sender=None, **fields):
        after = len(bench.messages)
        id = bench.reply(after, reader, "interleaved", "1234", teams=("", "a", "b", "b"), share=1, **fields)
        for article in clicked:
            bench.add(Click, after + 1, reader, clicked=article, reply=id, sender=sender)

    for reader, clicked in (
        ("ann", "2"),
        ("ann", "3"),
        ("ann", "4"),
        ("bob", "23"),
        ("cy", "1"),
        (None, "2"),
    ):
        visit(reader, clicked)
    visit(None, "12")
    for reader in (None, None, *"uvwxyz"):
        visit(reader, "3", phase_sender="forger")
    for _ in range(3):  # the publisher's server fetched these
        visit(None, "4", sender="today")
    rows = bench.results(batch).variants().records()
    assert [(row["clicks"], row["votes"]) for row in rows] == [(4, 2), (14, 1 + 3 + 1)]


@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1), (1, 2, 0), (2, 0, 1)])
@pytest.mark.parametrize("reports_shown", [False, True])
def test_the_sites_own_list_earns_its_clicks_in_any_order(bench, order, reports_shown):
    bench.start("external")
    id = bench.reply(order[0], "ann", "b", recommender="external", reports_shown=reports_shown)
    bench.add(Shown, order[1], "ann", shown=("1", "2", "3"), reply=id)
    bench.add(Click, order[2], "ann", clicked="2", reply=id)
    bench.reply(10 + order[0], "bob", "b", recommender="external")  # as on ORP
    bench.add(View, 10 + order[1], "bob", article="first", shown=("4", "5"))
    bench.add(Click, 10 + order[2], "bob", article="first", clicked="5")
    row = bench.results().variants().records()[1]
    assert (row["readers"], row["requests"], row["slots"], row["clicks"]) == (2, 2, 5, 2)


def test_placements_have_their_own_phases_and_one_stored_without_a_placement_is_the_default(bench):
    first = bench.start()
    new_fields = dict.fromkeys(("placement", "is_interleaved", "goal", "conversion"), "")
    bench.mongo["experiment_phases"].update_many({}, {"$unset": new_fields})
    second = bench.start(placement="side")
    bench.experiments.open(second, START)
    assert (second.number, second.seed) == (2, "p:x:2")
    assert bench.experiments.latest("p") == first
    bench.experiments.open(bench.experiments.change("p", "test", Phase.stop), START)
    assert [phase.ended for phase in bench.experiments.log("p")] == [START, None, None]
    assert bench.experiments.latest("p", "side") == structs.replace(second, opened=START)
