"""The rules for every reply, through NGINX and on the real stores."""

import signal

import pytest

from readnext.durations import DAY, HOUR, MINUTE, SECOND
from readnext.feed.messages import Article
from readnext.recommenders import registry
from tests.support import LONG_DEADLINE, Running, eventually, now

SERVED = ["adaptive", "read-next", "ring", "most-recent", "popular", "popular-geo", "trending"]
POPULAR, YOUNG, CHAINED = "200", "300", "400"


@pytest.fixture(scope="module")
def system(tmp_path_factory):
    toml = "".join(f'[publishers.{100 + n}]\nrecommender = "{name}"\n' for n, name in enumerate(SERVED))
    toml += f'[publishers.{POPULAR}]\nrecommender = "popular"\n'
    toml += f'[publishers.{YOUNG}]\nrecommender = "popular"\nmax_age = "1d"\n'
    toml += f'[publishers.{CHAINED}]\nrecommender = "popular-geo"\nfallback = ["popular:window=1h"]\n'
    with Running(tmp_path_factory.mktemp("rules"), LONG_DEADLINE + toml) as running:
        yield running


def test_only_the_publishers_own_articles(system):
    ours, theirs = system.site(), system.site()
    ours.publish(1, 2)
    theirs.view(3, times=5)
    system.settle()
    assert ours.ask(article=1) == [2]
    assert system.site().ask(article=1) == []


@pytest.mark.parametrize("name", SERVED)
def test_every_algorithm_leaves_out_what_was_read_a_moment_ago_and_refills(system, name):
    site = system.site(str(100 + SERVED.index(name)))
    site.publish(*range(1, 12))
    for article in (1, 2, 3):
        site.view(article, times=3, region="1")
    system.settle()
    site.view(1, reader=7)
    site.ask(2, reader=7)
    reply = site.ask(3, reader=7, region="1")
    assert len(set(reply)) == 6
    assert not {1, 2, 3} & set(reply)


def test_a_withdrawal_yields_to_no_earlier_or_stale_update(system, site):
    site.publish(1, 2, 3, updated_at=now() - HOUR)
    site.publish(1, withdrawn=True, updated_at=now() - MINUTE)
    site.publish(1, updated_at=now() - 2 * MINUTE)  # late, and out of date
    site.publish(2, withdrawn=True, updated_at=now() - 2 * HOUR)
    site.view(3, withdrawn=True)  # a view's status yields to any update
    site.view(4, withdrawn=True)
    site.view(5, withdrawn=True)
    site.view(5)
    system.settle()
    assert sorted(site.ask()) == [3, 5]


def test_a_withdrawal_needs_no_model(system, site):
    site.view(1, times=5)
    site.view(2)
    system.settle()
    assert site.ask() == [1, 2]
    [models] = system.processes()["worker models"]
    models.send_signal(signal.SIGSTOP)
    try:
        site.publish(1, withdrawn=True)
        eventually(lambda: site.ask() == [2])
    finally:
        models.send_signal(signal.SIGCONT)


def test_expiry_and_maximum_age_hold_even_for_lists_already_published(system):
    site, start = system.site(YOUNG), now() - 100 * DAY
    site.publish(1, time=start, created_at=start - 200 * DAY)
    site.publish(2, time=start, created_at=start - 23 * HOUR)
    site.publish(3, time=start, expires_at=start + HOUR)
    for article in (1, 2, 3, 4):
        site.view(article, time=start)
    system.settle()
    assert sorted(site.ask()) == [2, 3, 4]  # an untimed request runs on the publisher's clock
    assert site.ask(time=start + 2 * HOUR) == [4]
    assert site.ask(time=start + 25 * HOUR) == []


def test_an_article_leaves_after_thirty_idle_days(system, site):
    start = now() - 100 * DAY
    site.view(1, time=start)
    site.view(2, time=start + 20 * DAY)
    system.settle()
    assert sorted(site.ask(time=start + 29 * DAY)) == [1, 2]
    assert site.ask(time=start + 31 * DAY) == [2]


def test_no_story_twice_and_no_copy_of_the_one_being_read(system, site):
    site.publish(1, title="Storm hits coast", text="Gales", url="https://www.news.example/storm")
    site.publish(2, title="Syndicated", url="http://news.example/storm/?utm_source=x#top")
    site.publish(3, title="STORM  hits coast", text="Gales")
    site.publish(4, 5, title="Election result", text="A tie")
    site.publish(6, title="", url="https://news.example/?id=6")
    site.publish(7, title="", url="https://news.example/?id=7")
    for article in range(1, 8):
        site.view(article)
    system.settle()
    assert sorted(site.ask(article=1)) == [5, 6, 7]


def test_a_short_list_is_filled_down_the_chain_and_the_record_says_by_whom(system):
    site = system.site(CHAINED)
    for id in (3, 4):
        site.publish(id, created_at=now() - (10 - id) * HOUR)
    site.view(1, region="5")
    site.view(2, times=3)
    system.settle()
    assert site.ask(region="5") == [1, 2, 4, 3]
    [reply] = system.replies(site.publisher)
    assert reply["filled_by"] == ["popular-geo", "popular:window=1h", "newest", "newest"]


def test_a_reply_is_short_only_when_nothing_is_left(system, site):
    site.publish(1, created_at=now() - HOUR)
    site.publish(*range(2, 130), title="The same story", text="The same text")
    system.send(Article(site.publisher, id="not-a-number", title="Beyond the protocol"))
    system.settle()
    assert len(reply := site.ask()) == 2
    assert 1 in reply


def test_a_new_article_is_recommended_and_its_page_is_answered(system, site):
    site.view(1)
    site.publish(2)
    eventually(lambda: site.ask(article=1) == [2])
    assert site.ask(article=2) == [1]


def test_an_unknown_reader_has_no_history_and_links_nothing_but_counts(system, site):
    for _ in range(30):
        site.view(1)
        site.view(2)
    site.view(3, times=60)
    system.settle()
    assert site.ask(article=1) == [3, 2]


def test_one_page_view_counts_once(system):
    site, start = system.site(POPULAR), now() - DAY
    for reader in (1, 2):
        site.view(1, reader, time=start)
        site.ask(1, reader, time=start + SECOND)
        site.view(1, reader, time=start + 20 * MINUTE)
    site.view(2, times=3, time=start)
    for reader in range(3, 7):
        site.ask(3, reader, time=start)
    system.settle()
    assert site.ask() == [3, 2, 1]


def test_nothing_is_computed_for_a_recommender_that_is_not_in_use(system, site):
    site.view(1)
    system.settle()
    rows = system.run("status").stdout.splitlines()
    owners = {word for row in rows if row.startswith(f"{site.publisher} ") for word in row.split()}
    assert owners & set(registry.names()) == {name for name, _ in system.settings.chain()} - {"newest"}


def test_a_timestamp_from_the_future_is_capped(system, site):
    site.view(1)
    site.view(2, time=now() + 400 * DAY)
    system.settle()
    assert sorted(site.ask()) == [1, 2]
