from collections import Counter
from math import hypot, log

import pytest
from hypothesis import given
from hypothesis import strategies as st

from readnext.durations import DAY, HOUR, MINUTE
from readnext.recommenders.text.memory_index import MemoryIndex
from tests.recommenders.harness import Harness


@pytest.mark.parametrize(
    ("language", "texts"),
    [
        ("de", ["Die Regierungen der Länder", "Regierung im Land", "Die Oper der Stadt"]),
        ("en", ["The ferries of the harbours", "A ferry in harbour", "The opera of the city"]),
        ("zh", ["北京退休金不够用", "上海提高退休金", "普京还能硬多久"]),
    ],
)
def test_it_finds_the_like_article_with_or_without_a_language(language, texts):
    for setting in (language, None):
        harness = Harness("content", language=setting)
        for id, text in zip("abc", texts, strict=True):
            harness.write(id, title=text)
        assert harness.ask("a") == ["b"]


def test_an_articles_own_language_counts_where_the_publisher_has_none():
    harness = Harness("content")
    harness.write("a", "chevaux", language="fr")
    harness.write("b", "cheval", language="fr")
    assert harness.ask("a") == ["b"]


def test_a_change_of_language_has_everything_read_again():
    before, after = Harness("content"), Harness("content", language="fr")
    before.write("a", "chevaux")
    before.write("b", "cheval")
    assert before.ask("a") == []
    after.site.learner.load(before.site.learner.dump())
    after.site.state = before.site.state
    assert after.ask("a") == ["b"]


@given(
    st.lists(st.lists(st.sampled_from(["k1", "k2", "k3", "k4", "k5"]), min_size=1), min_size=2, max_size=9)
)
def test_the_order_is_that_of_tf_idf(texts):
    harness = Harness("content")
    for id, words in enumerate(texts):
        harness.write(str(id), " ".join(words))
    bags = [{word: 1 + log(n) for word, n in Counter(words).items()} for words in texts]
    rarity = {word: 1 + log((len(bags) + 1) / (sum(word in bag for bag in bags) + 1)) for word in bags[0]}
    scores = [
        sum(bags[0][word] * rarity[word] * bag.get(word, 0) for word in bags[0]) / hypot(*bag.values())
        for bag in bags
    ]
    expected = sorted(filter(None, scores[1:]), reverse=True)
    assert [scores[int(id)] for id in harness.ask("0", 20)] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("name", ["content", "content-fresh", "content-new"])
def test_a_new_article_joins_an_old_ones_list_at_once(name):
    harness = Harness(name)
    harness.write("old", "Harbour strike")
    assert harness.ask("old") == []
    harness.now += 2 * DAY
    harness.write("new", "Harbour strike is back")
    assert harness.ask("old") == ["new"]


def test_fresh_goes_by_the_last_edit_and_new_by_publication():
    answers = {}
    for name in ("content", "content-fresh", "content-new"):
        harness = Harness(name)
        for id, born, edited in [("old", 48, 48), ("edited", 48, 0), ("today", 5, 5), ("new", 0.5, 0.5)]:
            times = {
                "created_at": harness.now - int(born * HOUR),
                "updated_at": harness.now - int(edited * HOUR),
            }
            harness.write(id, "Harbour strike", **times)
        harness.write("read", "Harbour", created_at=harness.now - 9 * DAY)
        at_first = set(harness.ask("read"))
        harness.now += 20 * HOUR  # with no word from the worker
        answers[name] = at_first, set(harness.served("read"))
    assert answers == {
        "content": ({"old", "edited", "today", "new"},) * 2,
        "content-fresh": ({"edited", "today", "new"}, {"edited", "new"}),
        "content-new": ({"new"}, set()),
    }


def test_lists_follow_edits_withdrawals_and_returns():
    harness = Harness("content:neighbours=1")
    harness.write("a", "Harbour strike")
    harness.write("b", "Harbour strike")
    harness.write("c", "Harbour opera")
    assert harness.ask("a") == ["b"]
    harness.write("b", "Harbour strike", withdrawn=True)
    assert (harness.ask("a"), harness.ask("b")) == ([], ["a"])
    harness.now += MINUTE
    harness.view("a")
    assert harness.ask("a") == ["c"]
    harness.write("b", "Harbour strike")
    assert harness.ask("a") == ["b"]
    harness.write("a", "Opera")
    assert harness.ask("a") == ["c"]
    for nothing in ("?", ""):
        harness.write("c", nothing)
        assert harness.ask("c") == []


def test_a_change_of_labels_renews_no_list():
    harness = Harness("content")
    harness.write("a", "Harbour strike")
    harness.write("b", "Harbour opera")
    assert harness.ask("a") == ["b"]
    harness.view("a", categories=("work",), keywords={"1": 1})
    assert harness.site.learner.publish()["content"] == {}


def test_a_new_article_goes_ahead_of_a_backlog(monkeypatch):
    monkeypatch.setattr(MemoryIndex, "searches_per_batch", 3)
    harness = Harness("content")
    for id in range(60):
        harness.write(str(id), f"Harbour w{id}")
    assert harness.ask("0") == []
    harness.write("new", "w7")
    harness.view("1")
    assert harness.ask("new") == ["7"]
    assert len(harness.served("1")) == 6
    for _ in range(25):
        harness.site.publish()
    assert all(harness.served(str(id)) for id in range(60)) and not harness.model.due


def test_nothing_is_left_of_articles_that_leave_the_catalogue():
    harness = Harness("content")
    harness.write("a", "Harbour strike")
    harness.write("b", "Harbour opera")
    assert harness.ask("a") == ["b"]
    harness.now += 40 * DAY
    harness.view("z")
    harness.site.publish()
    model = harness.model
    assert not any(
        [
            harness.site.state.models["content"],
            model.documents,
            model.frequencies,
            model.sources,
            model.listed,
        ]
    )


def test_keywords_come_from_views_and_are_weighed_by_count():
    harness = Harness("content-keywords")
    harness.view("a", keywords={"1": 5, "2": 1, "3": 0})
    harness.view("weak", keywords={"2": 1, "9": 1})
    harness.view("strong", keywords={"1": 1, "8": 1})
    harness.view("odd", keywords={"3": 4, "1": -1, "2": float("nan"), "8": float("inf")})
    assert harness.ask("a") == ["strong", "weak"]
