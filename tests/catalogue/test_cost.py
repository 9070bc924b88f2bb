"""No request searches the catalogue. The work is counted in cards looked at, and timed in the benchmarks."""

import pytest

from readnext.catalogue.cards import Card, Cards
from readnext.durations import NEVER
from readnext.feed.messages import Request
from readnext.recommenders import registry
from readnext.serving.editorial import Rule, Rules
from readnext.serving.reply import MAX_PASSED_OVER, choose
from readnext.serving.state import PublisherState

SIZE = 20_000
NEWEST = [f"a{n}" for n in reversed(range(SIZE))]


class Counted(Cards):
    looks = 0

    def get(self, id, default=None):
        self.looks += 1
        return super().get(id, default)


@pytest.fixture(scope="module")
def cards():
    """Only the two oldest have an integer id, a headline or a section of their own."""
    cards = Counted()
    cards.apply(
        {f"a{n}": Card(10 + n, NEVER, (), ("news", f"tag {n}"), terms=("paid:true",)) for n in range(SIZE)}
    )
    cards.apply({str(n): Card(n, NEVER, (), ("art",), "A headline") for n in (1, 2)})
    return cards


@pytest.mark.parametrize(
    ("fields", "need", "rules", "expected"),
    [
        ({}, "an integer id", [], ["2", "1"]),
        ({}, "a headline", [], ["2", "1"]),
        ({"category": "art"}, None, [], ["2", "1"]),
        ({"filters": ("-paid:true",)}, None, [], ["2", "1"]),
        ({"filters": ("category:news", "category:tag 7|tag 9")}, None, [], ["a9", "a7"]),
        ({"limit": 100, "exclude": tuple(NEWEST[:100])}, None, [], NEWEST[100:200]),
        ({}, None, [Rule("block-article", id) for id in NEWEST[:5000]], NEWEST[5000:5006]),
        ({}, None, [Rule("block-category", "news")], ["2", "1"]),
        ({}, None, [Rule("cap", "news", 1)], [NEWEST[0], "2", "1"]),
    ],
    ids=["orp", "widget", "category", "not", "and", "excluded", "blocked", "blocked category", "capped"],
)
def test_what_is_eligible_is_found_without_a_search(cards, fields, need, rules, expected):
    state, cards.looks = PublisherState(cards=cards, rules=Rules.of(rules)), 0
    slots = choose(
        Request("p", 2 * SIZE, **fields), {}, {}, registry.chain_for("newest", ()), state, None, need
    )
    assert slots.articles == expected
    assert cards.looks <= 2 * MAX_PASSED_OVER + 2 * fields.get("limit", 6)
