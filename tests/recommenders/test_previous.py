"""Learning from the article that a reader came from, with no reader ids."""

import pytest

from readnext.durations import MINUTE
from readnext.feed.messages import Article, Click, Request, View
from readnext.recommenders.base import Publisher
from readnext.recommenders.learner import Learner
from tests.recommenders.harness import START, Harness


@pytest.fixture
def learner():
    learner = Learner(Publisher("1"), {})
    for id in "abc":
        learner.add(Article("1", START, id=id, url=f"https://news.example/{id}"))
    return learner


@pytest.mark.parametrize("kind", [View, Request])
@pytest.mark.parametrize("reader", [None, "new"])
@pytest.mark.parametrize(
    ("name", "previous"), [("a", "a"), ("news.example/a", "a"), ("b", None), ("x", None)]
)
def test_previous_counts_if_it_is_another_article(learner, kind, reader, name, previous):
    view = learner.add(kind("1", START, reader=reader, article="b", previous=name))
    assert view.previous == previous
    assert [*view.history] == (["a", "b"] if previous else ["b"] if reader else [])


def test_an_unknown_readers_click_explains_one_view_soon_after(learner):
    def came_from(time, article="b", **fields):
        return learner.add(View("1", time, article=article, **fields)).previous

    click = Click("1", START, article="a", clicked="b")
    learner.add(click)
    assert [came_from(START, "c"), came_from(START), came_from(START)] == [None, "a", None]
    learner.add(click)
    assert [came_from(START, previous="a"), came_from(START)] == ["a", None]
    learner.add(click)
    assert came_from(START + 2 * MINUTE) is None


@pytest.mark.parametrize("spec", ["read-next", "adaptive"])
def test_what_is_read_next_is_learnt_without_ids(spec):
    harness = Harness(spec)
    for article in "ax" * 40:
        harness.view(article)
    for _ in range(20):
        harness.view("b", previous="a")
    assert harness.ask("a") == ["b", "x"]
    assert harness.ask("a", previous="b") == ["x"]
