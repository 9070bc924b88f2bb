"""The catalogues that the dashboard keeps between requests."""

from urllib.parse import urlencode

from readnext.dashboard.catalogue_cache import CatalogueCache
from tests.api_support import Api
from tests.dashboard.support import records
from tests.support import eventually


def test_a_search_follows_each_change_to_an_open_catalogue(system):
    api, link = Api(system), "https://news.example/harbour"

    def found(text):
        query = urlencode({"publisher": api.publisher, "q": text, "csv": "found"})
        return {row["article"]: row["state"] for row in records(system.http("GET", f"/articles?{query}")[1])}

    assert found("") == {}
    api.put("7", title="Fire at the harbour")
    eventually(lambda: found("fire") == {"7": "recommendable"})
    api.put("7", title="Blaze at the harbour", url=link)
    eventually(lambda: found("blaze") == found(f"{link}?from=mail") == {"7": "recommendable"})
    assert found("fire") == {}
    api.rule("block_article", link)
    assert found("blaze") == {"7": "blocked"}
    api.ok("DELETE", "articles/7")
    eventually(lambda: found("blaze") == {"7": "withdrawn"})


def test_the_least_recently_used_catalogue_makes_room(news):
    cache = CatalogueCache(news.stores, max_articles=0)

    def opened(publisher):
        with cache.open(publisher) as catalogue:
            catalogue.search_rows()
            return catalogue

    first = opened(news.own.publisher)
    assert opened(news.own.publisher) is first
    opened(news.rival.publisher)
    assert opened(news.own.publisher) is not first
