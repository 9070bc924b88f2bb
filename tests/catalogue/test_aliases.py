import pytest

from readnext.catalogue.aliases import Aliases
from readnext.catalogue.entry import Entry
from readnext.storage.mongo.catalogue import CatalogueRecords

KNOWN = {
    "plain": "news.example/local/harbour",
    "101": "news.example/story?ref=101",
    "102": "news.example/story?ref=102",
    "post": "news.example?p=7",
    "long": f"news.example/{'a' * 300}",
    **{f"fed{n}": f"news.example/fed{n}?from=rss" for n in range(3)},
    **{f"n{n}": f"news.example/read.php?id={n}&from=rss" for n in range(50)},
    "port": "news.example:443/proxied",
    "own tag": "news.example/own?item=5512",
}
NAMES = [
    ("https://www.news.example/local/harbour/?msclkid=1&page=2#top", "plain"),
    ("/local/harbour/?utm_source=x", "plain"),
    ("https://other.example/local/harbour", None),
    ("https://news.example:443/local/harbour", "plain"),
    ("https://news.example:8443/local/harbour", None),
    ("https://news.example/proxied", "port"),
    ("https://news.example/local", None),
    ("https://news.example/story?x=1&ref=102", "102"),
    ("https://news.example/story?ref=103", None),
    ("https://news.example/story", None),
    ("https://news.example/?p=7&igshid=2", "post"),
    ("https://news.example/", None),
    ("https://news.example/?p=8", None),
    (f"https://news.example/{'a' * 300}?msclkid=1", "long"),
    ("https://news.example/fed1", "fed1"),
    ("https://news.example/fed1?from=app", "fed1"),
    ("https://news.example/read.php?id=40", "n40"),
    ("https://news.example/read.php?id=50&from=rss", None),
    ("https://news.example/own?msclkid=1", "own tag"),
]


@pytest.fixture
def aliases():
    aliases = Aliases()
    for article, alias in KNOWN.items():
        aliases.add(article, [alias])
    return aliases


@pytest.mark.parametrize(("name", "article"), NAMES)
def test_an_address_is_resolved_against_the_known_articles(aliases, name, article):
    assert aliases.find(name) == ((article,) if article else ())


def test_the_records_resolve_an_address_alike(system):
    with system.stores() as stores:
        records = CatalogueRecords(stores.mongo, system.site().publisher)
        entries = {id: Entry(id, 1, 1, aliases=(alias,)) for id, alias in KNOWN.items()}
        records.save(entries, records.claim())
        # Only the whole catalogue tells that a parameter is a tag.
        names = [(name, article) for name, article in NAMES if "from=app" not in name]
        assert [(name, *(records.find(name) or [None])) for name, _ in names] == names


def test_removing_every_article_leaves_nothing(aliases):
    for article, alias in KNOWN.items():
        aliases.remove(article, [alias])
    assert not any(vars(aliases).values())
