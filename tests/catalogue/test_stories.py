"""Which articles are one story, and which version a list holds."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from readnext.catalogue import stories
from readnext.catalogue.cards import Cards
from readnext.catalogue.catalogue import Catalogue
from readnext.durations import DAY, HOUR, MINUTE
from readnext.feed.messages import Article, Request
from readnext.recommenders import registry
from readnext.serving.editorial import Rule, Rules
from readnext.serving.frequency_cap import demote
from readnext.serving.reply import choose
from readnext.serving.state import PublisherState

NOW = 20_000 * DAY
LEAD = "The harbour bridge closed on Monday after a barge struck its northern pier, the city said."
MORE = (
    " Engineers will inspect the damage at low tide, and ferries will run every ten minutes until they"
    " have reported. Nobody was hurt. The barge's owner declined to comment on the cause of the accident."
)
DIVIDEND = "Qtly div 20 cts vs 20 cts prior Pay April 15 Record March 31"
CHINESE = "市政府周一表示，一艘驳船撞上北侧桥墩后，港口大桥已经关闭。"


class Site:
    def __init__(self):
        self.catalogue, self.cards = Catalogue(now=NOW), Cards()

    def put(self, id, title, text="", age=0, **fields):
        update = Article(
            "p", NOW, id=id, title=title, text=text, created_at=NOW - age, is_direct=True, **fields
        )
        self.catalogue.add_update(update, keeps_text=False)
        self.catalogue.settle()
        self.cards.apply({id: self.catalogue.card(id) for id in self.catalogue.touched})

    def ask(self, top=(), rules=(), read=(), capped=()):
        state = PublisherState(models={"ring": {"top": list(top)}}, cards=self.cards, rules=Rules.of(rules))
        chain = demote(registry.chain_for("ring", ()), set(capped), self.cards)
        return choose(Request("p", NOW), dict.fromkeys(read, NOW), {}, chain, state).articles


@pytest.mark.parametrize(
    ("first", "second", "gap", "is_one"),
    [
        (("UPDATE 1-Bridge shut", LEAD), ("UPDATE 2-Bridge shut", LEAD), HOUR, True),
        (("Bridge shut", LEAD), ("Bridge shut", LEAD + MORE), 11 * HOUR, True),
        (("Bridge shut", f"<p>{LEAD}</p>"), ("BRIDGE SHUT", LEAD.replace("Monday", "Sunday")), HOUR, True),
        (("Barge shuts bridge", LEAD + MORE), ("Barge closes bridge", LEAD + MORE), HOUR, True),
        (("大桥关闭", CHINESE), ("大桥关闭", CHINESE + "无人受伤。"), HOUR, True),
        (
            ("Morning briefing", "All you need to know."),
            ("Morning briefing", "All you need to know."),
            DAY,
            False,
        ),
        (("Morning briefing", LEAD), ("Morning briefing", MORE), MINUTE, False),
        (("Morning briefing", ""), ("Morning briefing", ""), MINUTE, False),
        (("<Acme Corp> sets payout", DIVIDEND), ("<Bolt Corp> sets payout", DIVIDEND), MINUTE, False),
        (("Acme issues bond", f"Acme {LEAD}{MORE}"), ("Bolt issues bond", f"Bolt {LEAD}{MORE}"), 1, False),
        (("Rates rise", LEAD + MORE), ("United win", LEAD + MORE), MINUTE, False),
    ],
    ids=[
        "wire",
        "longer",
        "corrected",
        "retitled",
        "chinese",
        "daily",
        "other text",
        "no text",
        "form",
        "long form",
        "paywall",
    ],
)
def test_a_story_is_nearly_the_same_text_at_nearly_the_same_time(first, second, gap, is_one):
    site = Site()
    site.put("old", *first, age=gap)
    site.put("new", *second)
    assert site.ask() == (["new"] if is_one else ["new", "old"])
    assert site.ask(read=["old"]) == ([] if is_one else ["new"])


@pytest.fixture
def wire():
    site = Site()
    for number, label in enumerate(("", "UPDATE 1-", "UPDATE 2-")):
        site.put(f"v{number}", f"{label}Bridge shut", LEAD, age=(3 - number) * HOUR)
    site.put("other", "United win", MORE)
    return site


def test_the_newest_version_takes_the_place_that_any_earned(wire):
    assert wire.ask(top=["v0", "v1", "other"]) == wire.ask(top=["v1"]) == ["v2", "other"]


@pytest.mark.parametrize("order", [sorted, reversed])
def test_a_story_that_runs_for_a_week_is_one_story_until_it_pauses(order):
    site = Site()
    for hours in order(range(0, 7 * 24, 8)):
        site.put(f"{hours} hours old", "Bridge shut", LEAD, age=hours * HOUR)
    for version in site.cards:
        assert (site.ask(top=[version]), site.ask(read=[version])) == (["0 hours old"], [])
    site.put("80 hours old", "Bridge shut", "")
    assert sorted(site.ask()) == ["0 hours old", "80 hours old", "88 hours old"]


def test_a_capped_version_does_not_come_back_in_an_earlier_ones_place(wire):
    assert wire.ask(top=["v0", "v1", "v2", "other"], capped=["v2"]) == ["other", "v2"]
    assert wire.ask(top=["v1", "v2", "other"], capped=["v1"]) == ["v2", "other"]


def test_an_editor_may_choose_another_version(wire):
    assert wire.ask(top=["v2"], rules=[Rule("pin", "v0", NOW + 1)]) == ["v0", "other"]
    assert wire.ask(top=["v0"], rules=[Rule("block-article", "v2")]) == ["v1", "other"]
    wire.put("v2", "", withdrawn=True)
    assert wire.ask(top=["v0"]) == ["v1", "other"]


def test_the_others_stay_one_story_when_the_first_is_rewritten(wire):
    wire.put("v0", "Bridge shut", DIVIDEND, age=3 * HOUR)
    assert wire.ask(top=["v0", "v1"]) == ["v0", "v2", "other"]


def test_many_copies_are_one_story_at_a_bounded_cost(monkeypatch):
    compared, compare = [], stories.are_near_duplicates
    monkeypatch.setattr(stories, "are_near_duplicates", lambda *pair: compared.append(1) or compare(*pair))
    site = Site()
    for number in range(200):
        site.put(f"copy {number}", "Bridge shut", LEAD, age=1000 - number)
        site.put(f"form {number}", f"Firm {number} sets payout", DIVIDEND, age=1000 - number)
    assert site.ask(top=["copy 7", "copy 150"]) == ["copy 199", *(f"form {199 - n}" for n in range(5))]
    assert len(compared) < 400 * 30


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(st.integers(0, 40), st.sampled_from(["", LEAD, MORE, LEAD + MORE]), st.integers(0, 30)),
        max_size=60,
    )
)
def test_the_groups_do_not_depend_on_how_the_articles_came(updates):
    site = Site()
    for id, text, hours in updates:
        site.put(str(id), "Bridge shut", text, age=hours * HOUR)
    rebuilt = Catalogue(now=NOW)
    rebuilt.restore(site.catalogue.entries.values())
    assert {id: rebuilt.card(id) for id in rebuilt.entries} == site.cards


def test_a_running_system_lists_one_version(newsroom):
    for number, label in enumerate(("", "UPDATE 1-", "UPDATE 2-")):
        newsroom.ok("PUT", f"articles/{number}", {"title": f"{label}Bridge shut", "text": LEAD})
    newsroom.settle()
    assert newsroom.titles() == ["UPDATE 2-Bridge shut"]
    newsroom.delete("2")
    newsroom.settle()
    assert newsroom.titles() == ["UPDATE 1-Bridge shut"]
