"""The statistics job against the real stores, fed by hand so that it can be stopped at any point."""

from itertools import count
from random import Random
from time import monotonic

import pytest
from msgspec.structs import replace
from pymongo.errors import BulkWriteError

from readnext.analytics.columnar import MAX_ROWS, OTHERS, ColumnarRollup
from readnext.analytics.reports.metrics_query import MetricsQuery
from readnext.analytics.reports.phase_results import PhaseResults
from readnext.analytics.reports.traffic import TABLES
from readnext.analytics.rollups import COLUMNS, SET_ASIDE
from readnext.durations import DAY, HOUR, NEVER, SECOND
from readnext.experiments.phases import Phase, Variant
from readnext.experiments.verdict import Moments
from readnext.feed.messages import Article, Click, ErrorNotice, Reply
from readnext.storage.mongo.api_keys import ApiKeys
from readnext.storage.mongo.metrics import MetricsStore, StaleWriter
from readnext.storage.redis.streams import Delivery, RawEntry, encode, position_at
from readnext.storage.stores import Stores
from readnext.workers.jobs.statistics import STATISTICS, MetricsCounter, StatisticsJob

START = 1_700_000_000_000 // DAY * DAY + 22 * HOUR  # a Tuesday, 23:00 in Berlin
PHASE = Phase("p").start("x", [Variant("a", "popular"), Variant("b", "ring")])
_databases = count()


def make_log():
    """Four hours across midnight. Clicks come up to ten minutes late, and some twice."""
    random, messages = Random(0), [(START, Article("p", START, id="1", title="One", categories=("sport",)))]
    for number in range(1200):
        time, reader = START + 12 * SECOND * number, int(80 * random.random() ** 3)
        variant = PHASE.variants[reader % 2]
        page = {
            "reader": str(reader) if reader != 1 else None,
            "article": f"page{number}",
            "categories": ("news",),
        }
        about = {"phase": 1, "variant": variant.name, "recommender": variant.recommender, "share": 0.5}
        lists = {"articles": ("1", "2"), "filled_by": (variant.recommender, "newest")}
        messages.append((time, Reply("p", time, request=str(number), **page, **about, **lists)))
        if number % 4 == 0:
            click = Click("p", time + random.randrange(600) * SECOND, clicked="1", **page)
            messages += [(click.time, click), (click.time + 90 * SECOND, click)][: random.randint(1, 2)]
    messages.sort(key=lambda pair: pair[0])
    return [(position_at(time) + number, message) for number, (time, message) in enumerate(messages)]


LOG = make_log()


def with_public_key(message):
    """The readers of `LOG` share five addresses."""
    if isinstance(message, Article):
        return message
    address = int(message.reader or 1) % 5
    phase = {"phase_sender": f"{address}"} if isinstance(message, Reply) and message.reader else {}
    return replace(message, sender=f"{address} {message.time // DAY}", **phase)


class Bench:
    """A database of its own."""

    def __init__(self, system):
        self.settings = system.settings
        self.stores = Stores(system.settings.redis, f"{system.settings.mongodb}/statistics{next(_databases)}")
        self.metrics = MetricsStore(self.stores.mongo)
        position, article = LOG[0]
        entry = RawEntry(position, START, encode(Delivery("1", START, "item_update", article)))
        self.stores.archive.add({0: [entry]})

    def job(self):
        (job := StatisticsJob(self.stores, self.settings, "p")).restore()
        return job

    def feed(self, job, until=None, is_last=False, log=LOG):
        for position, message in log[:until]:
            if position > job.position:
                job.add(position, message)
        job.seal()
        job.write()
        if is_last:
            job.save(job.checkpoint(is_last=True))

    def everything(self):
        reading = MetricsQuery(self.metrics, ["p"], 0, NEVER)
        results = PhaseResults(self.metrics, PHASE)
        tables = {name: TABLES[name](reading).records() for name in TABLES}
        return tables | {"phase": results.variants().records() + results.unknown().records()}


@pytest.fixture
def bench(system):
    with (bench := Bench(system)).stores:
        yield bench


@pytest.fixture(scope="module")
def undisturbed(system):
    with (bench := Bench(system)).stores:
        bench.feed(bench.job())
        yield bench


def test_a_job_that_a_wipe_restarts_counts_what_comes_again_only_if_it_was_not_saved(bench):
    seen, replies = {}, [entry for entry in LOG if isinstance(entry[1], Reply)][:3]
    for shift, saved in ((0, 2), (position_at(HOUR), 3)):
        (job := StatisticsJob(bench.stores, bench.settings, "p", seen=seen)).restore()
        for number, (position, reply) in enumerate(replies, 1):
            job.add_all([(reply.request, position + shift, reply)])
            if number == saved:
                job.seal()
                job.write()
    assert sum(row["requests"] for row in bench.everything()["publisher"]) == 3


def test_a_batch_ends_when_its_rows_are_many_and_not_when_they_only_recur(bench, undisturbed, monkeypatch):
    monkeypatch.setattr("readnext.workers.jobs.statistics._MAX_BATCH_ROWS", 1000)
    for is_varied in (False, True):
        counting = MetricsCounter(bench.metrics, bench.settings, "p")
        for n in range(1, 2000):
            lists = {"articles": (str(n * is_varied),), "filled_by": ("ring",)}
            counting.add(n, Reply("p", START, request=str(n), recommender="ring", **lists))
        assert len(counting._batches) in ((2, 3) if is_varied else (0,))
    bench.feed(bench.job())
    assert bench.everything() == undisturbed.everything()


def test_every_table_adds_up(undisturbed):
    found = undisturbed.everything()
    for name in ("recommender", "publisher", "time", "hour", "weekday", "device", "category", "phase"):
        assert [sum(row[key] for row in found[name]) for key in ("requests", "clicks")] == [1200, 300], name
    assert [(row["hour"], row["requests"]) for row in found["hour"]] == [
        (f"{h:02}:00", 300) for h in (0, 1, 2, 23)
    ]
    assert [(row["weekday"], row["requests"]) for row in found["weekday"]] == [
        ("Tuesday", 300),
        ("Wednesday", 900),
    ]
    assert [(row["slot"], row["slots"], row["clicks"]) for row in found["slot"]] == [
        (1, 1200, 300),
        (2, 1200, 0),
    ]
    assert found["transition"] == [{"from": "news", "to": "sport", "clicks": 300}]
    assert [row["headline"] for row in found["article"]] == ["One", ""]
    assert [row["fallback_share"] for row in found["serving"]] == [1, 1]


@pytest.mark.parametrize(("start", "end"), [(0, 1), (1, 3), (-22, 2), (-23, 3), (1, 26), (2, 50)])
def test_any_range_of_hours_is_exact(undisturbed, start, end):
    reading = MetricsQuery(undisturbed.metrics, ["p"], START + start * HOUR, START + end * HOUR)
    due = 300 * (min(end, 4) - max(start, 0))
    assert reading.totals()["requests"] == TABLES["device"](reading).rows[0]["requests"] == due


def test_a_verdicts_sums_are_those_of_the_readers_totals(undisturbed):
    totals = {}
    for message in {(type(m), m.article): m for _, m in LOG[1:] if m.reader}.values():
        totals.setdefault(message.reader, [0, 0])[isinstance(message, Click)] += 1
    results = PhaseResults(undisturbed.metrics, PHASE)
    for place, found in enumerate(results._moments(-1)):
        own = [Moments.of_reader(*pair) for reader, pair in totals.items() if int(reader) % 2 == place]
        assert found == pytest.approx(list(map(sum, zip(*own, strict=True))))
    assert results.weighed().rows[0]["heavy"] == 1


@pytest.mark.parametrize("has_snapshot", [True, False])
def test_restarts_change_nothing(bench, undisturbed, has_snapshot):
    bench.feed(job := bench.job(), 500, is_last=has_snapshot)
    bench.feed(job, 700)
    bench.feed(bench.job(), 1100)
    assert bool(bench.stores.snapshots.load("p", STATISTICS, "1")) == has_snapshot
    bench.feed(bench.job())
    assert bench.everything() == undisturbed.everything()


@pytest.mark.parametrize("has_snapshot", [True, False])
def test_restarts_renew_no_allowance(system, bench, has_snapshot):
    log = [(position, with_public_key(message)) for position, message in LOG]
    ApiKeys(bench.stores).create("p", "public")
    bench.feed(bench.job(), 500, is_last=has_snapshot, log=log)
    for until in (700, 1400, None):
        bench.feed(bench.job(), until, log=log)
    found = bench.everything()
    [row] = found["publisher"]
    assert (row["requests"], row["set_aside_requests"], row["not_shown"]) == (2 * 5 * 50, 700, 0)
    assert row["clicks"] + row["set_aside_clicks"] == 300
    assert sum(row["readers"] for row in found["phase"][:2]) == 5 * 3
    with (at_once := Bench(system)).stores:
        at_once.feed(at_once.job(), log=log)
        assert found == at_once.everything()


def test_a_public_keys_reader_weighs_a_bounded_number_of_clicks_however_long_the_phase(bench):
    job, positions = bench.job(), count(1)
    lists = {"articles": tuple("abcdefghij"), "filled_by": ("ring",) * 10}
    for day in range(5):
        about = {"time": START + day * DAY, "reader": "r", "sender": f"day {day}"}
        reply = Reply("p", request=str(day), phase=1, variant="a", phase_sender="s", **about, **lists)
        for message in (reply, *(Click("p", clicked=id, **about) for id in reply.articles)):
            job.add(next(positions), message)
        bench.feed(job, 0)
    results = PhaseResults(bench.metrics, PHASE)
    assert (results.variants().rows[0]["clicks"], results.weighed().rows[0]["weighed_clicks"]) == (50, 30)


def test_figures_of_format_1_are_read_and_added_to(bench, undisturbed):
    bench.feed(bench.job(), 700)
    before, rollups = bench.everything(), bench.stores.mongo.figures
    for stored in rollups.find({"table": {"$in": ["traffic", "phase"]}}):
        grid = ColumnarRollup.unpack(stored["grid"])
        grid.numbers = grid.counts[:, : COLUMNS[stored["table"]].index(SET_ASIDE[0])].tobytes()
        rollups.replace_one({"_id": stored["_id"]}, stored | {"format": 1, "grid": grid.pack()})
    assert bench.everything() == before
    bench.feed(bench.job())
    assert bench.everything() == undisturbed.everything()


@pytest.mark.parametrize("is_restarted", [True, False])
def test_a_batch_that_is_cut_short_is_finished_once(bench, undisturbed, is_restarted):
    bench.feed(job := bench.job(), 400)
    bench.stores.mongo.command("collMod", "figures_readers", validator={"reader": {"$ne": "0"}})
    with pytest.raises(BulkWriteError):
        bench.feed(job, 800)
    bench.stores.mongo.command("collMod", "figures_readers", validator={})
    bench.feed(bench.job() if is_restarted else job)
    assert bench.everything() == undisturbed.everything()


def test_a_stalled_owner_cannot_count_again(bench, undisturbed):
    bench.feed(stalled := bench.job(), 400)
    bench.feed(bench.job())
    with pytest.raises(StaleWriter):
        bench.feed(stalled, 900)
    assert bench.everything() == undisturbed.everything()


def test_saves_are_prompt_after_a_lull_and_spaced_under_steady_traffic(bench):
    job, began, saved = bench.job(), monotonic(), []
    for position, message in LOG[:100]:
        job.add(position, message)
        if due := job.checkpoint():
            job.save(due)
        saved.append(bool(due))
    assert all(saved[:12])
    assert sum(saved) <= 14 + monotonic() - began
    job.save(job.checkpoint(is_last=True))
    assert bench.metrics.recover("p") == position


def test_a_reader_in_two_variants_is_reported_and_can_be_erased(bench):
    job = bench.job()
    for number, variant in enumerate("aba", 1):
        job.add(number, Reply("p", START, reader="r", request=str(number), phase=1, variant=variant))
        bench.feed(job, 0)
    assert PhaseResults(bench.metrics, PHASE).mixed == 1
    assert bench.stores.mongo.figures_readers.count_documents({"reader": "r"}) == 1
    MetricsStore(bench.stores.mongo).forget(["r"])
    assert not bench.stores.mongo.figures_readers.count_documents({})


def test_a_delivery_that_two_gateways_answered_is_one_reply(bench):
    job = bench.job()
    for position in (1, 2):
        job.add(position, Reply("p", START, request="same", recommender="ring"))
    bench.feed(job, 0)
    totals = MetricsQuery(bench.metrics, ["p"], 0, NEVER).totals()
    assert (totals["replies"], totals["requests"]) == (1, 1)


def test_error_notifications_add_up_over_the_days(bench):
    counting = MetricsCounter(bench.metrics, bench.settings, "")
    for number, (day, code) in enumerate([(0, "440"), (0, "408"), (1, "408"), (9, "408")], 1):
        counting.add(number, ErrorNotice("", START + day * DAY, code=code))
    counting.seal()
    counting.write()
    assert [*bench.metrics.error_counts().items()] == [("408", 3), ("440", 1)]


def test_a_rollup_is_bounded_and_keeps_its_totals_and_its_largest_rows():
    grid = ColumnarRollup().plus({("r", "big"): [50, 1]})
    for round in range(3):
        grid = grid.plus({("r", f"{round}-{n}"): [1, 0] for n in range(MAX_ROWS)})
    assert len(grid.values) <= MAX_ROWS
    assert grid.counts.sum(0).tolist() == [50 + 3 * MAX_ROWS, 1]
    assert {"big", OTHERS} <= set(grid.values)
