from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from readnext.storage.redis.leases import WorkUnit
from readnext.workers.runtime.assignment import plan

ALL = list(range(16))
JOBS = {"archive": ALL, "a": ALL, "b": ALL}

offers = st.dictionaries(
    st.sampled_from("uvwxyz"),
    st.dictionaries(st.sampled_from("abc"), st.sets(st.integers(0, 15))),
    min_size=1,
)


@given(offers, offers)
def test_all_that_is_offered_goes_to_one_who_offers_it_and_then_stays(before, after):
    owners = plan(after, plan(before, {}))
    assert owners.keys() == {WorkUnit(n, p) for jobs in after.values() for n in jobs for p in jobs[n]}
    assert all(unit.partition in after[worker][unit.name] for unit, worker in owners.items())
    assert plan(after, owners) == owners
    assert plan(dict(reversed(after.items())), {}) == plan(after, {})


def test_a_newcomer_takes_its_share_and_little_else_moves():
    before = plan(dict.fromkeys("xyz", JOBS), {})
    after = plan(dict.fromkeys("wxyz", JOBS), before)
    assert set(Counter(after.values()).values()) <= {11, 12, 13}
    assert sum(before[unit] != after[unit] for unit in after) <= 16  # of 48, and 12 must


def test_only_a_dead_workers_jobs_move():
    before = plan(dict.fromkeys("xyz", JOBS), {})
    after = plan(dict.fromkeys("xy", JOBS), before)
    assert {before[unit] for unit in after if after[unit] != before[unit]} == {"z"}


def test_no_job_moves_for_evenness_while_a_shard_is_lost():
    before = plan(dict.fromkeys("xy", JOBS), {})
    left = {unit: worker for unit, worker in before.items() if unit.name == "a" and worker == "x"}
    offers = {worker: {"a": [unit.partition for unit in left], "b": [0]} for worker in "xy"}
    assert not left.items() <= plan(offers, left).items()
    assert plan(offers, left, may_move=False) == left | {WorkUnit("b", 0): "y"}


def test_one_busy_publishers_jobs_go_to_different_workers():
    owners = plan({worker: {"archive": ALL, "a": [3], "b": [3]} for worker in "xyz"}, {})
    assert len({owners[WorkUnit(name, 3)] for name in ("archive", "a", "b")}) == 3
