from collections import Counter
from math import hypot, log

import pytest
from hypothesis import given
from hypothesis import strategies as st

from readnext.durations import DAY, HOUR, MINUTE
from readnext.recommenders.text.memory_index import MemoryIndex
from tests.recommenders.desk import Desk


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
        desk = Desk("content", language=setting)
        for id, text in zip("abc", texts, strict=True):
            desk.write(id, title=text)
        assert desk.ask("a") == ["b"]


def test_an_articles_own_language_counts_where_the_publisher_has_none():
    desk = Desk("content")
    desk.write("a", "chevaux", language="fr")
    desk.write("b", "cheval", language="fr")
    assert desk.ask("a") == ["b"]


def test_a_change_of_language_has_everything_read_again():
    before, after = Desk("content"), Desk("content", language="fr")
    before.write("a", "chevaux")
    before.write("b", "cheval")
    assert before.ask("a") == []
    after.site.learner.load(before.site.learner.dump())
    after.site.shelf = before.site.shelf
    assert after.ask("a") == ["b"]


@given(
    st.lists(st.lists(st.sampled_from(["k1", "k2", "k3", "k4", "k5"]), min_size=1), min_size=2, max_size=9)
)
def test_the_order_is_that_of_tf_idf(texts):
    desk = Desk("content")
    for id, words in enumerate(texts):
        desk.write(str(id), " ".join(words))
    bags = [{word: 1 + log(n) for word, n in Counter(words).items()} for words in texts]
    rarity = {word: 1 + log((len(bags) + 1) / (sum(word in bag for bag in bags) + 1)) for word in bags[0]}
    scores = [
        sum(bags[0][word] * rarity[word] * bag.get(word, 0) for word in bags[0]) / hypot(*bag.values())
        for bag in bags
    ]
    expected = sorted(filter(None, scores[1:]), reverse=True)
    assert [scores[int(id)] for id in desk.ask("0", 20)] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("name", ["content", "content-fresh", "content-new"])
def test_a_new_article_joins_an_old_ones_list_at_once(name):
    desk = Desk(name)
    desk.write("old", "Harbour strike")
    assert desk.ask("old") == []
    desk.now += 2 * DAY
    desk.write("new", "Harbour strike is back")
    assert desk.ask("old") == ["new"]


def test_fresh_goes_by_the_last_edit_and_new_by_publication():
    answers = {}
    for name in ("content", "content-fresh", "content-new"):
        desk = Desk(name)
        for id, born, edited in [("old", 48, 48), ("edited", 48, 0), ("today", 5, 5), ("new", 0.5, 0.5)]:
            times = {"created_at": desk.now - int(born * HOUR), "updated_at": desk.now - int(edited * HOUR)}
            desk.write(id, "Harbour strike", **times)
        desk.write("read", "Harbour", created_at=desk.now - 9 * DAY)
        at_first = set(desk.ask("read"))
        desk.now += 20 * HOUR  # with no word from the worker
        answers[name] = at_first, set(desk.served("read"))
    assert answers == {
        "content": ({"old", "edited", "today", "new"},) * 2,
        "content-fresh": ({"edited", "today", "new"}, {"edited", "new"}),
        "content-new": ({"new"}, set()),
    }


def test_lists_follow_edits_withdrawals_and_returns():
    desk = Desk("content:neighbours=1")
    desk.write("a", "Harbour strike")
    desk.write("b", "Harbour strike")
    desk.write("c", "Harbour opera")
    assert desk.ask("a") == ["b"]
    desk.write("b", "Harbour strike", withdrawn=True)
    assert (desk.ask("a"), desk.ask("b")) == ([], ["a"])
    desk.now += MINUTE
    desk.view("a")
    assert desk.ask("a") == ["c"]
    desk.write("b", "Harbour strike")
    assert desk.ask("a") == ["b"]
    desk.write("a", "Opera")
    assert desk.ask("a") == ["c"]
    for nothing in ("?", ""):
        desk.write("c", nothing)
        assert desk.ask("c") == []


def test_a_change_of_labels_renews_no_list():
    desk = Desk("content")
    desk.write("a", "Harbour strike")
    desk.write("b", "Harbour opera")
    assert desk.ask("a") == ["b"]
    desk.view("a", categories=("work",), keywords={"1": 1})
    assert desk.site.learner.publish()["content"] == {}


def test_a_new_article_goes_ahead_of_a_backlog(monkeypatch):
    monkeypatch.setattr(MemoryIndex, "searches_per_batch", 3)
    desk = Desk("content")
    for id in range(60):
        desk.write(str(id), f"Harbour w{id}")
    assert desk.ask("0") == []
    desk.write("new", "w7")
    desk.view("1")
    assert desk.ask("new") == ["7"]
    assert len(desk.served("1")) == 6
    for _ in range(25):
        desk.site.publish()
    assert all(desk.served(str(id)) for id in range(60)) and not desk.model.due


def test_nothing_is_left_of_articles_that_leave_the_catalogue():
    desk = Desk("content")
    desk.write("a", "Harbour strike")
    desk.write("b", "Harbour opera")
    assert desk.ask("a") == ["b"]
    desk.now += 40 * DAY
    desk.view("z")
    desk.site.publish()
    model = desk.model
    assert not any(
        [desk.site.shelf["content"], model.documents, model.frequencies, model.sources, model.listed]
    )


def test_keywords_come_from_views_and_are_weighed_by_count():
    desk = Desk("content-keywords")
    desk.view("a", keywords={"1": 5, "2": 1, "3": 0})
    desk.view("weak", keywords={"2": 1, "9": 1})
    desk.view("strong", keywords={"1": 1, "8": 1})
    desk.view("odd", keywords={"3": 4, "1": -1, "2": float("nan"), "8": float("inf")})
    assert desk.ask("a") == ["strong", "weak"]
