"""The forecast of when MongoDB's disk is full, and all who tell of it."""

import re
import shutil
from math import pi, sin

import pytest
from hypothesis import given
from hypothesis import strategies as st

from readnext.dashboard.monitor import problems_of
from readnext.durations import DAY, HOUR, MINUTE
from readnext.operations import doctor
from readnext.storage import health
from readnext.storage.mongo.disks import COLLECTION, Disk, Disks, Sample, forecast
from readnext.storage.redis.streams import position_at
from tests.support import eventually, now

GB = 10**9
FREE = 100.2 * GB  # 100 can be used


def samples(days, used, is_expiring=lambda day: False):
    """`used` gives gigabytes by day."""
    times = range(0, round(days * DAY) + 1, 15 * MINUTE)
    return [Sample(time, round(used(time / DAY) * GB), is_expiring(time / DAY)) for time in times]


def days_left(*arguments, **options):
    return forecast("", FREE, samples(*arguments), **options).days_left


@given(st.floats(1 / 24, 7), st.floats(0.1, 500), st.floats(0, 1), st.floats(-1000, 1000))
def test_steady_growth_is_found_whatever_one_import_or_deletion_does(days, rate, when, jump):
    assert days_left(days, lambda day: rate * day + jump * (day > when * days)) == pytest.approx(
        100 / rate, 1e-3
    )


@given(st.floats(4, 7), st.floats(0, 1))
def test_the_time_of_day_changes_the_forecast_little(days, phase):
    """Traffic swings by 80% around its mean."""

    def used(day):
        return 10 * (day + 0.8 * sin(2 * pi * (day + phase)) / (2 * pi))

    assert 7 < days_left(days, used) < 10.5


def test_a_surge_shows_within_a_day_and_a_quiet_weekend_does_not_hide_the_week():
    assert days_left(7, lambda day: day + 19 * max(day - 6.3, 0)) == pytest.approx(5)
    assert days_left(7, lambda day: 10 * min(day, 5)) == pytest.approx(10)


def test_there_is_no_forecast_at_first_or_without_growth_but_a_full_disk_is_full():
    assert forecast("", FREE, samples(0.03, lambda day: 50 * day)) == Disk("", FREE, None, None)
    assert days_left(3, lambda day: 50) is days_left(3, lambda day: 50 - day) is None
    assert forecast("", 10**8, samples(3, lambda day: 50)).days_left == 0


def test_retention_counts_only_if_that_much_of_todays_traffic_fits():
    assert days_left(3, lambda day: 10 * day, retention=12 * DAY, stored=30 * GB) is None
    assert days_left(3, lambda day: 10 * day, retention=14 * DAY, stored=30 * GB) == pytest.approx(10)
    since_it_began = days_left(
        7, lambda day: 10 * day - 9 * max(day - 6, 0), lambda day: day >= 6, retention=6 * DAY
    )
    assert since_it_began == pytest.approx(100)


@pytest.fixture
def mongo(system):
    """A database that no worker samples."""
    with system.stores() as stores:
        mongo = stores.mongo.client["disk_test"]
        mongo["messages"].insert_one({"position": position_at(now() - 10 * DAY)})
        yield mongo
        mongo.client.drop_database(mongo)


def sample_after_growth(mongo, retention=None):
    """As if the disk had lately grown at a rate that fills it in 20 days."""
    disks = Disks(mongo)
    disks.sample(retention)
    saved = mongo[COLLECTION].find_one()
    time, used, is_expiring = saved["samples"][-1]
    past = [(time - n * HOUR, used - saved["free"] * n // 480, is_expiring) for n in range(20, 0, -1)]
    mongo[COLLECTION].update_one({}, {"$set": {"samples": past, "sampled": time - HOUR}})
    disks.sample(retention)
    [disk] = disks.forecasts()
    assert disk.growth == pytest.approx(saved["free"] / 20, 0.01)
    assert type(disk.free) is int  # BSON's Int64 cannot be written as JSON
    return disk


def test_it_samples_the_servers_own_disk_once_in_a_while(mongo, system):
    disk = sample_after_growth(mongo)
    assert disk.free == pytest.approx(shutil.disk_usage(system.folder).free, abs=5 * GB)
    assert disk.days_left == pytest.approx((disk.free - 0.2 * GB) / disk.growth)
    Disks(mongo).sample(None)
    assert len(mongo[COLLECTION].find_one()["samples"]) == 21


@pytest.mark.parametrize(("retention", "fills"), [(5, True), (11, False), (25, True), (300, True)])
def test_it_knows_when_retention_begins_by_the_oldest_message(mongo, retention, fills):
    disk = sample_after_growth(mongo, retention * DAY)
    assert (disk.days_left is not None) == fills


def test_the_doctor_health_and_the_metrics_give_the_same_days(system):
    with system.stores() as stores:
        documents = stores.mongo[COLLECTION]
        eventually(Disks(stores.mongo).forecasts)
        # Dated so that the worker takes no sample meanwhile, which would remove it.
        filling = {"_id": "b", "format": 1, "sampled": now(), "free": 50 * GB, "growth": 4 * GB}
        documents.insert_one(filling | {"days_left": 12.45})
        try:
            [finding] = [each for each in doctor.examine(system.settings) if "shard b" in each.text]
            page, metrics = (system.http("GET", path)[1] for path in ("/health", "/metrics"))
            problems = problems_of(health.check(stores))
        finally:
            documents.delete_one({"_id": "b"})
    state = "50.0 GB free on shard b, and growing by 4.0 GB a day"
    assert (finding.level, finding.text) == (
        "warning",
        f"MongoDB's has {state}, so it will be full in 12 days",
    )
    assert re.search(rf'"tile bad" id="disk".*12 days.*{state}', page)
    assert "MongoDB's disk will be full within 30 days" in problems
    assert 'readnext_disk_days_left{shard="b"} 12.45\n' in metrics
