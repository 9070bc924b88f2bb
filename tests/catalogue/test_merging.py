"""Which updates are of one article, in process."""

import pytest
from msgspec import structs

from readnext.catalogue.catalogue import Catalogue
from readnext.durations import DAY, HOUR, SECOND
from readnext.feed import links, syndication
from readnext.feed.messages import Article, View
from tests.catalogue.newsroom import rss

SITE = "https://news.example"


class Site:
    def __init__(self):
        self.catalogue = Catalogue(now=20_000 * DAY)

    def send(self, update, is_live=True):
        self.catalogue.now = now = self.catalogue.now + SECOND
        self.catalogue.add_update(
            structs.replace(update, time=now, received=now * is_live, is_direct=is_live)
        )
        self.catalogue.settle()

    def poll(self, *entries, feed="all", by_guid=False):
        """Each entry is a title, a path and a guid."""
        content = rss(*((title, SITE + path, f"<guid>{guid}</guid>") for title, path, guid in entries))
        for article in syndication.read(
            syndication.Origin("p", f"{SITE}/{feed}.xml", by_guid), content
        ).articles:
            self.send(article)

    def put(self, id, title, path, source="api", **fields):
        self.send(
            Article("p", id=id, title=title, url=SITE + path, source=source, **fields), source != "import"
        )

    def delete(self, name):
        self.send(Article("p", id=links.article_id(name), withdrawn=True, source="api"))

    @property
    def titles(self):
        return sorted(self.catalogue.entries[id].update.title for id in self.catalogue.recommendable)


@pytest.fixture
def site():
    return Site()


@pytest.mark.parametrize("by_guid", [False, True])
@pytest.mark.parametrize("guid", [f"{SITE}/feed#", f"{SITE}/?post_type=news&amp;#038;p="])
def test_guids_that_differ_only_in_their_anchors_are_of_different_articles(site, guid, by_guid):
    entries = [(title, f"/{title}", guid + title) for title in "ABC"]
    site.poll(entries[0], by_guid=by_guid)
    site.poll(*entries[1:], by_guid=by_guid)
    site.poll(("A", "/moved", guid + "A"), by_guid=by_guid)
    assert site.titles == ["A", "B", "C"]


def test_a_guid_with_an_anchor_on_its_own_link_is_still_the_id(site):
    site.poll(("A", "/a?via=feed", f"{SITE}/a#0"), by_guid=True)
    assert site.catalogue.recommendable == {"news.example/a"}


def test_a_withdrawn_article_does_not_return_in_another_feed_under_another_headline(site):
    site.poll(*((title, f"/{title}?via=all", f"post-{title}") for title in "ABC"))
    site.delete(f"{SITE}/A")
    site.poll(("Retracted", "/A?via=local", "post-A"), feed="local")
    assert site.titles == ["B", "C"]


def test_an_id_in_three_addresses_of_one_article_is_no_tag(site):
    for tag in ("", "&amp;via=all", "&amp;via=local"):
        site.poll(("Seven", f"/story?id=7{tag}", "post-7"))
    site.delete(f"{SITE}/story?id=8")
    site.poll(("Eight", "/story?id=8", "post-8"))
    assert site.titles == ["Seven"]


def test_a_withdrawal_by_guid_awaits_its_article_among_any_number_of_pages(site):
    for n in range(1001):
        site.catalogue.add_view(View("p", site.catalogue.now), f"news.example?s={n}")
    site.delete(f"{SITE}/?p=7")
    site.poll(("A", "/a", f"{SITE}/?p=7"), ("B", "/b", f"{SITE}/?p=8"))
    assert site.titles == ["B"]


@pytest.mark.parametrize("has_own_id", [False, True])
def test_an_id_that_is_also_the_guid_of_another_article_does_not_replace_it(site, has_own_id):
    site.poll(("Podcast", "/podcast", "123"))
    if has_own_id:
        site.put("5", "Podcast", "/podcast")
    site.put("123", "Budget", "/budget")
    assert site.titles == ["Budget", "Podcast"]
    site.put("123", "Budget", "/budget", withdrawn=True)
    assert site.titles == ["Podcast"]


@pytest.mark.parametrize(("title", "path"), [("A", "/amp/a"), ("Retracted", "/a")])
def test_an_update_may_name_its_article_by_guid(site, title, path):
    site.poll(("A", "/a", "123"))
    site.put("5", "A", "/a")
    site.put("123", title, path, withdrawn=True)
    assert site.titles == []


@pytest.mark.parametrize("sources", [("import", "orp"), ("orp", "import")])
def test_two_ids_at_one_address_stay_two_articles_whenever_their_history_is_imported(site, sources):
    for source in sources:
        site.put("4", "Monday", "/live", source)
        site.put("5", "Tuesday", "/live", source)
    site.delete("4")
    assert site.catalogue.recommendable == {"5"}


@pytest.mark.parametrize("source", ["api", "rss"])
def test_an_update_stored_without_its_time_of_receipt_keeps_its_embargo(site, source):
    update = Article("p", id="a", title="A", created_at=site.catalogue.now + HOUR, source=source)
    site.send(update, is_live=False)
    assert site.titles == []
    site.catalogue.now += HOUR
    site.catalogue.settle()
    assert site.titles == ["A"]


@pytest.mark.parametrize("source", ["api", "orp"])
def test_a_feed_changes_the_fields_that_it_has_and_leaves_the_publishers_others(site, source):
    own = {"categories": ("Obituaries",), "language": "de", "author": "Desk", "image": "i", "created_at": 1}
    site.put("7", "Sent", "/a", source, **own)
    for title in ("Polled", "Edited"):
        site.poll((title, "/a", "post-7"))
        entry = site.catalogue.entries["7"]
        assert (entry.update.title, entry.categories) == (title, own["categories"])
        assert {name: getattr(entry.update, name) for name in own} == own
    site.send(
        Article("p", id="news.example/a", url=f"{SITE}/a", source="rss", categories=("Living",), author="A")
    )
    assert entry.categories == ("Obituaries", "Living")
    site.put("7", "Sent", "/a", source)
    assert (entry.categories, entry.update.language) == ((), "")


@pytest.mark.parametrize("end", [{"withdrawn": True}, {"expires_at": 1}], ids=["withdrawn", "expired"])
def test_an_address_stands_for_the_article_that_is_live(site, end):
    site.put("old", "Old", "/a")
    site.put("old", "Old", "/a", **end)
    site.put("new", "New", "/a")
    assert site.catalogue.add_view(View("p", site.catalogue.now), "news.example/a") == "new"
    site.poll(("Corrected", "/a", "post-1"))
    assert site.titles == ["Corrected"]
