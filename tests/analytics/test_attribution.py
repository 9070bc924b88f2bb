from collections import Counter
from itertools import count, permutations

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from readnext.analytics import attribution
from readnext.analytics.attribution import ClickAttributor
from readnext.analytics.attribution_state import AttributionState
from readnext.durations import HOUR, MINUTE, SECOND, Duration
from readnext.feed.messages import Click, Reply, Shown, View

WINDOW = 10 * MINUTE
START = 1_700_000_000_000
PAGE = {"reader": "r", "article": "page", "widget": "w"}


class Counts(Counter):
    """Requests by reply, clicks by reply and article, and clicks that are not ours."""

    def count_request(self, served, sign):
        self[served.id] += sign

    def count_click(self, click, served, sign):
        self[(served.id, click.article) if served else "other"] += sign


def reply(id, at, articles="abc", **fields):
    lists = {"articles": tuple(articles), "filled_by": ("x",) * len(articles)}
    return Reply("p", START + at * SECOND, request=id, **lists, **PAGE | fields)


def click(at, clicked="a", **fields):
    return Click("p", START + at * SECOND, clicked=clicked, **PAGE | fields)


def view(at, shown, **fields):
    return View("p", START + at * SECOND, shown=tuple(shown), **PAGE | fields)


def counted(messages):
    attributor = ClickAttributor(WINDOW, counts := Counts())
    for arrived, message in enumerate(messages, START):
        attributor.add(message, arrived)
    assert not -counts
    return +counts


NOBODY = {"reader": None}
CASES = {
    "the latest reply that held it": (
        [reply("1", 0), reply("2", 10), reply("3", 20, "xyz"), click(30), reply("4", 31)],
        {"1": 1, "2": 1, "3": 1, "4": 1, ("2", "a"): 1},
    ),
    "resent, with its own time or a new one": (
        [reply("1", 0), click(5), click(5), click(9), click(9, "b")],
        {"1": 1, ("1", "a"): 1, ("1", "b"): 1},
    ),
    "another reader, page, widget or article": (
        [reply("1", 0), click(1, reader="s"), click(1, article="z"), click(1, widget=None), click(2, "z")],
        {"1": 1, "other": 4},
    ),
    "at the end of the window, and past it": (
        [reply("1", 0), click(600), click(601, "b")],
        {"1": 1, ("1", "a"): 1, "other": 1},
    ),
    "stamped just before its reply, and long before": (
        [reply("1", 10), click(7), click(1, "b")],
        {"1": 1, ("1", "a"): 1, "other": 1},
    ),
    "another recommender's list was shown": ([reply("1", 0), view(1, "cba"), click(5)], {"other": 1}),
    "ours was shown in part, and another recommender's later": (
        [reply("1", 0), view(1, "ac"), view(20, "xyz"), click(25)],
        {"1": 1, ("1", "a"): 1},
    ),
    "an impression without a list says nothing": ([reply("1", 0), view(1, "")], {"1": 1}),
    "two gateways answered one delivery": ([reply("1", 0), reply("1", 0)], {"1": 1}),
    "unknown readers share a page": (
        [reply("1", 0, **NOBODY), reply("2", 1, **NOBODY), *(click(at, **NOBODY) for at in (5, 5, 6))],
        {"1": 1, "2": 1, ("1", "a"): 1, ("2", "a"): 1},
    ),
    "a click that names its reply": (
        [
            reply("1", 0),
            reply("2", 10),
            click(20, reply="1", **NOBODY),
            click(21, reply="1"),
            click(2, reply="?"),
        ],
        {"1": 1, "2": 1, ("1", "a"): 1, "other": 1},
    ),
    "one placement, or one page of a list, became visible beside another": (
        [reply("1", 0), reply("2", 0, "xyz"), Shown("p", START, shown=("x", "y"), **PAGE), click(5)],
        {"1": 1, "2": 1, ("1", "a"): 1},
    ),
    "the site's own list is not another placement's": (
        [
            reply("1", 0, "", recommender="external", reports_shown=True),
            reply("2", 0, "xyz", reports_shown=True),
            Shown("p", START, shown=("x", "y"), **PAGE),
        ],
        {"2": 1},
    ),
    "a client that says what became visible": (
        [
            *(reply(id, 0, reports_shown=True) for id in "123"),
            Shown("p", START, reply="1"),
            click(9, reply="2"),
        ],
        {"1": 1, "2": 1, ("2", "a"): 1},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_attribution_is_the_same_in_every_order(name):
    messages, expected = CASES[name]
    for order in permutations(messages):
        assert counted(order) == expected


def test_one_impression_confirms_one_unknown_readers_list():
    messages = [
        reply("1", 0, **NOBODY),
        reply("2", 0, **NOBODY),
        view(1, "abc", **NOBODY),
        view(1, "x", **NOBODY),
    ]
    assert {counted(order).total() for order in permutations(messages)} == {1}


def by_definition(messages):
    """The manual's rule for known readers, with all the messages at hand."""
    replies, views, clicks = ([m for m in messages if type(m) is kind] for kind in (Reply, View, Click))

    def was_shown(reply):
        lists = [
            v.shown for v in views if v.reader == reply.reader and -5000 <= v.time - reply.time <= 30_000
        ]
        return not lists or any(shown == tuple(a for a in reply.articles if a in shown) for shown in lists)

    shown, credited, others = list(filter(was_shown, replies)), set(), set()
    for each in clicks:
        holding = [r for r in shown if r.reader == each.reader and each.clicked in r.articles]
        near = [r for r in holding if -5000 <= each.time - r.time <= WINDOW]
        if near:
            best = min(near, key=lambda r: (r.time > each.time, abs(each.time - r.time)))
            credited.add((best.request, each.clicked))
        else:
            others.add((each.reader, each.clicked))
    return Counter([*{r.request for r in shown}, *credited]) + Counter(other=len(others))


@st.composite
def traffic(draw, readers="rs"):
    moments = draw(st.lists(st.integers(0, 90) | st.integers(590, 700), unique=True, min_size=4, max_size=25))
    lists = st.lists(st.sampled_from("abcd"), unique=True, min_size=1, max_size=3)
    messages = []
    for at in moments:
        articles, reader = draw(lists), {"reader": draw(st.sampled_from(readers))}
        kinds = (
            reply(str(at), at, articles, **reader),
            click(at, articles[0], **reader),
            view(at, articles, **reader),
        )
        messages += [draw(st.sampled_from(kinds))] * draw(st.integers(1, 2))
    return draw(st.permutations(messages))


@given(traffic())
def test_shuffled_and_resent_traffic_is_credited_as_defined(messages):
    assert counted(messages) == by_definition(messages)


@given(traffic(["r", None]), st.integers(0, 25))
def test_attribution_resumes_from_its_saved_state(messages, cut):
    attributor = ClickAttributor(WINDOW, counts := Counts())
    for number, message in enumerate(messages):
        if number == cut:
            saved = msgspec.msgpack.encode(attributor.state)
            attributor = ClickAttributor(WINDOW, counts, msgspec.msgpack.decode(saved, type=AttributionState))
        attributor.add(message, START + number)
    assert +counts == counted(messages)


def test_snapshots_keep_their_field_names():
    stored = ["clock", "swept", "offers", "claims", "showings", "categories", "allowances"]
    assert list(msgspec.to_builtins(AttributionState())) == stored


def test_a_crowded_page_loses_no_click():
    crowd = 3 * attribution.MAX_ON_PAGE
    replies = [reply(str(at), at // 10, **NOBODY) for at in range(crowd)]
    named = [click(100, reply=str(at), **NOBODY) for at in range(crowd)]
    assert counted([*replies, *named, *named]).total() == 2 * crowd
    pairs = [each for at in range(crowd) for each in (reply(str(at), at, **NOBODY), click(at, **NOBODY))]
    assert counted(pairs) == Counter(key for at in range(crowd) for key in (str(at), (str(at), "a")))


def test_memory_levels_off_but_outlasts_an_outage():
    attributor, sizes, ids = ClickAttributor(WINDOW, counts := Counts()), [], map(str, count())
    for at in range(2 * HOUR // SECOND):
        new = {"reader": next(ids)}
        for message in (reply(next(ids), at, **new), view(at, "abc", **new), click(at, **new)):
            attributor.add(message, message.time)
        if at % 3000 == 2999:
            sizes.append(
                (
                    len(msgspec.msgpack.encode(attributor.state)),
                    len(attributor._lists_on),
                    len(attributor._clicks_on),
                )
            )
    assert sizes[1] == pytest.approx(sizes[0], rel=0.05)
    attributor.add(click(at + 1, "b", **new), START + 9 * HOUR)
    assert not counts["other"]


def test_the_state_can_be_saved_with_a_window_from_the_settings():
    attributor = ClickAttributor(Duration(WINDOW), Counts())
    attributor.add(Shown("p", START, shown=("a",), **PAGE), START)
    saved = msgspec.msgpack.encode(attributor.state)
    assert msgspec.msgpack.decode(saved, type=AttributionState) == attributor.state
