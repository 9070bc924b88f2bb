from readnext.feed.messages import Click
from tests.recommenders.harness import Harness


def click(harness, *articles):
    for article in articles:
        harness.site.learner.add(Click("1", harness.now, article="page", clicked=article))


def test_clicks_rank_and_views_do_not():
    harness = Harness("clicked")
    for article in "abccc":
        harness.view(article)
    click(harness, "a", "b", "b", None)
    assert harness.ask("page") == ["b", "a"]
    harness.write("b", withdrawn=True)
    assert harness.ask("page") == ["a"]


def test_a_click_counts_though_its_article_is_first_seen_later():
    harness = Harness("clicked")
    click(harness, "a")
    assert harness.ask("page") == []
    harness.view("a")
    assert harness.ask("page") == ["a"]


def test_clicks_on_articles_that_never_appear_do_not_pile_up():
    harness = Harness("clicked")
    harness.view("a")
    click(harness, "a", *map(str, range(11_000)))
    assert harness.ask("page") == ["a"]
    assert harness.model.clicks == {"a": 1}
