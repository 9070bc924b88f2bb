from readnext.feed.messages import Click
from tests.recommenders.desk import Desk


def click(desk, *articles):
    for article in articles:
        desk.site.learner.add(Click("1", desk.now, article="page", clicked=article))


def test_clicks_rank_and_views_do_not():
    desk = Desk("clicked")
    for article in "abccc":
        desk.view(article)
    click(desk, "a", "b", "b", None)
    assert desk.ask("page") == ["b", "a"]
    desk.write("b", withdrawn=True)
    assert desk.ask("page") == ["a"]


def test_a_click_counts_though_its_article_is_first_seen_later():
    desk = Desk("clicked")
    click(desk, "a")
    assert desk.ask("page") == []
    desk.view("a")
    assert desk.ask("page") == ["a"]


def test_clicks_on_articles_that_never_appear_do_not_pile_up():
    desk = Desk("clicked")
    desk.view("a")
    click(desk, "a", *map(str, range(11_000)))
    assert desk.ask("page") == ["a"]
    assert desk.model.clicks == {"a": 1}
