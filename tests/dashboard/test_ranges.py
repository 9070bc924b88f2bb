from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from hypothesis import given
from hypothesis import strategies as st

from readnext.dashboard.ranges import RANGES, read_range
from readnext.durations import DAY, HOUR, SECOND
from tests.dashboard.realistic_site import AUTUMN

zones = st.sampled_from(["Europe/Berlin", "America/New_York", "Asia/Kolkata"]).map(ZoneInfo)


@given(zones, st.sampled_from([None, *RANGES]), st.integers(0, DAY), st.integers(0, 11), st.integers(1, 9))
def test_a_range_is_whole_hours_and_its_steps_cover_its_traffic(zone, name, offset, power, digit):
    first = AUTUMN + offset
    last = first + digit * 10**power
    start, end, steps, _ = read_range(name, None, None, (first, last), zone)
    assert start % HOUR == end % HOUR == 0
    assert last <= end < last + HOUR
    assert name is None or end - start == RANGES[name]
    assert start <= steps[0] <= max(first, start)
    assert steps == sorted(set(steps))
    assert steps[-1] < last
    assert len(steps) <= 102


def test_days_begin_at_local_midnight_also_when_the_clocks_go_back():
    zone = ZoneInfo("Europe/Berlin")
    found = read_range(None, "2025-10-24", "2026-01-01", (0, AUTUMN + 100 * DAY), zone)
    midnights = [datetime(2025, 10, 24, tzinfo=zone) + timedelta(n) for n in range(70)]
    assert [*found.steps, found.end] == [each.timestamp() * SECOND for each in midnights]
