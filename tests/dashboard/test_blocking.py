"""Taking a story down by what an editor has to hand."""

from urllib.parse import urlencode

import pytest

from readnext.catalogue.entry import Entry
from readnext.feed.messages import Article
from readnext.storage.mongo.catalogue import CatalogueRecords
from readnext.storage.mongo.editorial import RuleStore
from tests.api_support import Api
from tests.support import eventually

LINK = "https://www.news.example/harbour"


@pytest.fixture(scope="module")
def api(system):
    api = Api(system)
    api.put("1", url=LINK)
    api.put("2", url=LINK)
    api.put("3", url=f"{LINK}-fire/", title="Fire  at\N{NO-BREAK SPACE}the harbour")
    eventually(lambda: api.call("GET", "articles/3").body.get("is_current"))
    api.settle()
    return api


@pytest.fixture
def block(news, api):
    """Returns the articles that are then blocked."""

    def blocked(text, publisher=api.publisher):
        form = {"action": "block-article", "article": text}
        assert news.dashboard.ask("root", f"/rules?publisher={publisher}", form)[0] == 303
        return {rule.subject for rule in RuleStore(news.stores).rules(publisher)}

    yield blocked
    RuleStore(news.stores).remove_all(api.publisher)


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        (f"{LINK}?share=1", {"1", "2"}),
        ("2", {"2"}),
        ("www.news.example/harbour-fire/", {"3"}),
        ("Fire at the harbour", {"3"}),
    ],
)
def test_a_block_takes_every_article_that_is_named(block, text, ids):
    assert block(text) == ids


def test_a_shared_address_is_no_one_articles_but_its_rule_is_on_each_page(news, api, block):
    def page(name):
        query = urlencode({"publisher": api.publisher, "article": name})
        return news.dashboard.ask("root", f"/articles?{query}")[1]

    assert "2 articles have this address" in page(LINK)
    api.rule("block_article", LINK)
    assert all("Never recommended" in page(id) for id in "12")


def test_an_inactive_article_is_blocked_by_its_address(news, api, block):
    publisher = f"past-{api.publisher}"
    update = Article(publisher, id="9", title="Long ago", url=LINK, source="api")
    records = CatalogueRecords(news.stores.mongo, publisher)
    records.save({"9": Entry("9", 1, 1, update, aliases=("9", "news.example/harbour"))}, records.claim())
    assert block(f"{LINK}?share=1", publisher) == {"9"}
    RuleStore(news.stores).remove_all(publisher)
