import json

import pytest

from readnext.durations import DAY, HOUR, MINUTE
from readnext.feed.messages import Article, Click, Request, View
from readnext.operations import importing
from readnext.storage.mongo.import_versions import ImportVersion
from readnext.storage.redis import admission
from tests.api_support import Api
from tests.support import eventually, now


def table(tmp_path, start):
    """Readers of "page" go on to "sequel", and a few others read "hit"."""
    rows = [
        (f"r{n}", article, n + step) for n in range(20) for step, article in enumerate(("page", "sequel"))
    ]
    rows += [("", "hit", 30)] * 4
    lines = [f"{reader},{article},{start + second * 1000},On {article}" for reader, article, second in rows]
    (file := tmp_path / "views.csv").write_text("\n".join(["reader,article,time,title", *lines]))
    return str(file)


def test_history_warms_a_live_site_and_importing_it_again_changes_nothing(system, tmp_path):
    api = Api(system)
    api.publish("page", "live", "sequel", "hit")
    api.ok("DELETE", "articles/hit")
    command = ("import", table(tmp_path, now() - 10 * MINUTE), "--publisher", api.publisher)
    assert "44 views and 3 articles" in system.run(*command).stdout
    before = system.run("export", "--publisher", api.publisher).stdout
    assert len(before.splitlines()) == 5 + 47

    assert "47 were there already" in system.run(*command).stdout
    assert system.run("export", "--publisher", api.publisher).stdout == before
    with system.stores() as stores:
        assert ImportVersion(stores, api.publisher).version() == 1
    rows = json.loads(system.run("report", "--json", "--publisher", api.publisher).stdout)
    assert sum(row["requests"] + row["clicks"] for row in rows) == 0
    assert system.replies(api.publisher) == []

    eventually(lambda: api.ask(article="page") == ["sequel", "live"])  # and the withdrawal stands
    assert api.ask(reader="r3") == ["live"]
    assert api.reply(exclude="live,sequel")["items"][0]["title"] == "Story page"  # as does the newer headline


def test_history_starts_a_site_that_has_sent_nothing(system, tmp_path):
    api = Api(system)
    system.run("import", table(tmp_path, now() - 2 * HOUR), "--publisher", api.publisher)
    eventually(lambda: api.ask(article="page") == ["sequel", "hit"])


def test_an_interrupted_import_is_finished_by_the_next(system, monkeypatch):
    monkeypatch.setattr(importing, "_CHUNK", 3)
    api, start = Api(system), now() - HOUR
    views = [View(api.publisher, start + n // 4, article="a") for n in range(10)]

    def interrupted():
        yield from views[:7]
        raise KeyboardInterrupt

    with system.stores() as stores:
        with pytest.raises(KeyboardInterrupt):
            importing.Importer(stores).run(interrupted())
        counts = importing.Importer(stores).run(views)
        assert (counts.repeated, counts.views, ImportVersion(stores, api.publisher).version()) == (6, 4, 1)
    assert api.archived() == views


def test_a_first_import_admits_its_publisher_only_once_it_is_complete(system):
    with system.stores() as stores:
        imports = ImportVersion(stores, publisher := "imported-alone")
        imports.begin()
        assert publisher not in admission.registered(stores.mongo)
        imports.finish()
        imports.begin()
        assert publisher in admission.registered(stores.mongo) & stores.streams.clocks().keys()
        imports.finish()


def test_an_article_counts_once_however_many_versions_it_has(system):
    p, start = Api(system).publisher, now() - HOUR
    versions = [Article(p, start + n, id=id, title=str(n)) for n, id in enumerate("aab")]
    with system.stores() as stores:
        assert importing.Importer(stores).run(versions).articles == 2
        versions[2].properties = {"paywall": True}
        counts = importing.Importer(stores).run(versions)
    assert (counts.articles, counts.repeated) == (1, 2)


def test_only_past_articles_and_views_are_taken(system):
    api, old = Api(system), now() - 40 * DAY
    p = api.publisher
    given = [
        Article(p, old, id="https://news.example/a/"),
        Request(p, old, article="https://news.example/a"),
        View(p, old, article="b", shown=("c",)),
        Click(p, old, article="b", clicked="c"),
        View(p, now() + DAY, article="b"),
    ]
    with system.stores() as stores:
        counts = importing.Importer(stores).run(given)
    assert (counts.in_future, counts.is_stale) == (1, True)
    a = "news.example/a"
    assert api.archived() == [
        Article(p, old, id=a, source="import"),
        View(p, old, article=a),
        View(p, old, article="b"),
    ]
