import pytest
from msgspec import structs

from readnext.catalogue.catalogue import Catalogue
from readnext.feed import syndication, vectors
from readnext.feed.messages import Article
from tests.catalogue.newsroom import rss

LINK = "https://news.example/a"
TEASER = "<guid>g-1</guid><description>Teaser</description><category>Sport</category>"
FEED = rss(("Old", LINK, TEASER, '<enclosure url="/a.jpg" type="image/jpeg"/>'))
SITEMAP = (
    f"<urlset><url><loc>{LINK}</loc><news><title>New</title><keywords>x</keywords></news></url></urlset>"
).encode()


def polled(*feeds, keeps_text=True):
    catalogue = Catalogue()
    for time, feed in enumerate(feeds, 1):
        [article] = syndication.read(syndication.Origin("p", "https://news.example/"), feed).articles
        catalogue.add_update(structs.replace(article, time=time), keeps_text)
    [entry] = catalogue.entries.values()
    return entry


@pytest.mark.parametrize("keeps_text", [True, False])
def test_a_sitemap_takes_nothing_away_from_a_feed(keeps_text):
    entry = polled(SITEMAP, FEED, SITEMAP, SITEMAP, keeps_text=keeps_text)
    assert (entry.update.title, entry.update.text) == ("New", "Teaser" if keeps_text else "")
    assert (entry.update.image, entry.categories) == (f"{LINK}.jpg", ("Sport",))
    assert entry.fingerprint == polled(FEED).fingerprint


def test_a_feed_can_take_its_own_picture_away():
    assert polled(FEED, SITEMAP, rss(("Old", LINK, TEASER))).update.image == ""


def test_a_sitemap_leaves_the_vector_that_the_api_gave():
    catalogue, vector = Catalogue(), vectors.pack([1, 2])
    catalogue.add_update(Article("p", 1, id="7", url=LINK, title="Old", source="api", vector=vector))
    catalogue.add_update(Article("p", 2, id="news.example/a", url=LINK, title="New", source="rss"))
    assert (catalogue.entries["7"].update.title, catalogue.entries["7"].update.vector) == ("New", vector)
