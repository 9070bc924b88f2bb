"""What every text index must do, and what `content` does on each, in process and on a real OpenSearch."""

import socket
import ssl
from itertools import count

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from readnext.errors import UserError
from readnext.recommenders.text.memory_index import MemoryIndex
from readnext.settings import Settings
from readnext.storage import search
from readnext.storage.search import index_opener
from readnext.text_index import IndexedArticle, Search, SearchUnavailable
from readnext.workers.jobs.model import site_of
from tests.opensearch import running_opensearch
from tests.recommenders.harness import Harness, german_articles
from tests.storage.serverless import API_KEY, serverless
from tests.support import LONG_DEADLINE, Running, eventually

_publishers = count()


@pytest.fixture(scope="module")
def server():
    with running_opensearch() as server:
        yield server


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    """On a busy machine, a slow answer must not pass for an outage."""
    monkeypatch.setattr(search, "_TIMEOUT", 60)


@pytest.fixture
def publisher():
    return f"p{next(_publishers)}"


@pytest.fixture
def on_server(server, publisher):
    return index_opener(server.url, publisher)


@pytest.fixture(params=["memory", "server"])
def open_index(request):
    return request.getfixturevalue("on_server") if request.param == "server" else lambda name: MemoryIndex()


@pytest.fixture
def index(open_index):
    return open_index("contract")


def test_an_empty_index_finds_nothing(index):
    index.write({})
    assert (index.count(), index.checksums(), index.search([])) == (0, {}, [])
    assert index.search([Search({1: 1.0}, 5), Search({}, 5)]) == [[], []]


def test_it_ranks_by_dot_product_then_by_time(index):
    index.write(
        {
            "both": IndexedArticle.of({1: 0.5, 2: 0.5}, 10),
            "old": IndexedArticle.of({1: 1.0}, 20),
            "new": IndexedArticle.of({1: 1.0}, 30),
            "other": IndexedArticle.of({2**32 - 1: 1.0}, -40),
        }
    )
    weights = {1: 1.0, 2: 3.0}
    assert index.search(
        [
            Search(weights, 9),
            Search(weights, 2),
            Search(weights, 9, 20),
            Search({2**32 - 1: 1}, 9),
            Search({}, 9),
        ]
    ) == [["both", "new", "old"], ["both", "new"], ["new", "old"], ["other"], []]


def test_any_string_is_an_id(index):
    documents = {
        id: IndexedArticle.of({1: 1}, 0) for id in ("a/b?c", 'x"\n{', "普京", "_id", "007", "é" * 2000)
    }
    index.write(documents)
    assert set(index.search([Search({1: 1}, 9)])[0]) == documents.keys()
    assert index.checksums() == {id: document.checksum for id, document in documents.items()}


def test_it_lists_more_documents_than_fit_a_page(index, monkeypatch):
    monkeypatch.setattr(search, "_PAGE", 7)
    index.write({str(n): IndexedArticle.of({n: 1}, n) for n in range(30)})
    assert len(index.checksums()) == index.count() == 30


# Quarters, since a server keeps nine bits of a weight.
weights = st.dictionaries(st.integers(0, 5), st.integers(1, 8).map(lambda n: n / 4), min_size=1)
writes = st.dictionaries(st.sampled_from("abcdefgh"), st.none() | st.tuples(weights, st.integers(0, 4)))


@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(writes, max_size=4), weights, st.integers(1, 8), st.none() | st.integers(0, 4))
def test_it_agrees_with_plain_arithmetic_after_any_writes(index, batches, query, limit, since):
    index.write(dict.fromkeys("abcdefgh"))
    held = {}
    for batch in batches:
        index.write({id: parts and IndexedArticle.of(*parts) for id, parts in batch.items()})
        held = {id: parts for id, parts in (held | batch).items() if parts}
    merits = {
        id: (sum(weight * query.get(term, 0) for term, weight in terms.items()), time)
        for id, (terms, time) in held.items()
        if query.keys() & terms.keys() and time >= (since or 0)
    }
    (found,) = index.search([Search(query, limit, since)])
    assert [merits[id] for id in found] == sorted(merits.values(), reverse=True)[:limit]
    assert len(set(found)) == len(found)
    assert index.checksums() == {id: IndexedArticle.of(*parts).checksum for id, parts in held.items()}


def settle(harness):
    eventually(lambda: harness.site.publish() or not harness.model.due, seconds=240)


def test_the_nearest_german_article_is_mostly_from_the_same_section(open_index, shared):
    articles = german_articles(shared)
    harness = Harness("content:neighbours=3", open_index=open_index)
    for id, (_, text) in enumerate(articles):
        harness.write(str(id), text)
    settle(harness)
    same = [
        articles[int(nearest)][0] == section
        for id, (section, _) in enumerate(articles)
        for nearest in harness.served(str(id), 1)
    ]
    print(f"same section: {sum(same) / len(articles):.1%}")
    assert sum(same) / len(articles) > 0.72


def stocked(open_index, spec="content"):
    harness = Harness(spec, open_index=open_index)
    harness.write("a", "Harbour strike stops ferries")
    harness.write("b", "Harbour strike spreads")
    harness.write("c", "Ferries sold")
    settle(harness)
    assert harness.served("a") == ["b", "c"]
    return harness


def held_for(server, publisher):
    server.call("POST", f"/readnext-v1-{publisher}-*/_refresh")
    return server.call("GET", f"/readnext-v1-{publisher}-*/_count").get("count")


def test_the_server_holds_only_recommendable_articles(server, on_server, publisher):
    harness = stocked(on_server)
    harness.write("b", "Harbour strike spreads", withdrawn=True)
    harness.write("d", "Strike ends", expires_at=harness.now + 1000)
    assert harness.ask("b") == ["a", "d"]
    assert held_for(server, publisher) == 3
    harness.now += 1000
    harness.view("a")
    harness.site.publish()
    assert held_for(server, publisher) == 2


def test_publishers_and_recommenders_do_not_share_an_index(server):
    names = [("Ü *,/", "x"), ("ü *,/", "x"), ("Ü *,/", "X"), ("a" * 300, "_y " * 300)]
    for publisher, name in names:
        index = index_opener(server.url, publisher)(name)
        assert index.count() == 0
        index.write({"a": IndexedArticle.of({1: 1}, 0)})


def test_an_ensemble_has_indices_of_its_own(server, on_server, publisher):
    stocked(on_server)
    harness = Harness("rank-sum:members=content,n=30", open_index=on_server)
    harness.write("z", "Harbour")
    harness.site.publish()
    assert held_for(server, publisher) == 4


def test_a_wiped_index_refills_while_nothing_happens(server, on_server, publisher):
    harness = stocked(on_server)
    assert server.call("DELETE", f"/readnext-v1-{publisher}-*")["acknowledged"]
    eventually(lambda: harness.site.publish() or held_for(server, publisher) == 3)
    harness.write("d", "Ferries sold again")
    assert harness.ask("d") == ["c", "a"]


def test_a_write_never_makes_an_index_without_its_mappings(server, on_server):
    index = on_server("wiped")
    index.write({"a": IndexedArticle.of({1: 1}, 0)})
    server.call("DELETE", f"/{index.name}")
    with pytest.raises(SearchUnavailable):
        index.write({"b": IndexedArticle.of({1: 1}, 0)})
    assert server.call("GET", f"/{index.name}*") == {}


def test_a_worker_restored_from_an_older_snapshot_puts_the_index_right(server, on_server, publisher):
    harness = stocked(on_server)
    snapshot = harness.site.learner.dump()
    harness.write("b", "Opera reopens")
    harness.write("c", withdrawn=True)
    harness.write("later", "Harbour strike")
    settle(harness)
    harness.site.learner.load(snapshot)
    harness.write("d", "Strike spreads to ferries")
    harness.site.publish()
    assert set(harness.ask("d")) == {"a", "b"}  # c's card still says it is withdrawn
    assert held_for(server, publisher) == 4


def test_lists_outlast_an_outage_and_then_catch_up(server, on_server, publisher, caplog):
    harness = stocked(on_server)
    server.call("POST", f"/readnext-v1-{publisher}-*/_close")
    harness.write("d", "Harbour strike stops ferries again")
    for _ in range(20):
        assert (harness.ask("a"), harness.ask("d")) == (["b", "c"], [])
    assert len(caplog.records) == 1
    server.call("POST", f"/readnext-v1-{publisher}-*/_open")
    settle(harness)
    assert harness.served("a")[0] == "d"


def test_replies_go_on_while_the_server_hangs(server, tmp_path):
    toml = f'recommender = "content"\nsearch_url = "{server.url}"\ngateways = 1'
    with Running(tmp_path, LONG_DEADLINE + toml) as system:
        site = system.site()
        for id, title in enumerate(["Harbour strike stops ferries", "Harbour strike", "Ferries", "Opera"], 1):
            site.publish(id, title=title)
        eventually(lambda: site.ask(1) == [2, 3, 4] and held_for(server, site.publisher) == 4, seconds=90)
        with server.frozen():
            site.publish(5, title="Harbour strike stops ferries again")
            site.publish(2, withdrawn=True)
            eventually(lambda: "content lists stay as they are" in system.log.read_text())
            eventually(lambda: site.ask(1)[0] == 3 and set(site.ask(1)) == {3, 4, 5})
        eventually(lambda: site.ask(1) == [5, 3, 4], seconds=90)


def test_it_works_with_an_api_key_for_its_indices_alone_under_serverless_rules(
    server, publisher, tmp_path, monkeypatch
):
    def as_in_python_3_13(create=ssl.create_default_context):
        context = create()
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    with serverless(server, tmp_path) as url:
        with pytest.raises(SearchUnavailable, match="CERTIFICATE_VERIFY_FAILED"):
            search.ping(url)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        with pytest.raises(SearchUnavailable, match="refuses the login"):
            search.ping(url, "wrong")
        search.ping(url, API_KEY)
        index = site_of(publisher, Settings(search_url=url, search_api_key=API_KEY)).open_index("content")
        index.write({"a": (article := IndexedArticle.of({1: 1.0}, 10))})
        assert (index.search([Search({1: 1.0}, 5)]), index.checksums()) == ([["a"]], {"a": article.checksum})


def test_requests_shrink_for_a_slow_server_and_grow_for_a_quick_one(on_server, monkeypatch):
    index, sizes = on_server("paced"), []
    for allowed in (1e-6, 1e6, 1e6):
        monkeypatch.setattr(search, "_REQUEST_TIME", allowed)
        index.search([Search({1: 1}, 1)] * index.searches_per_batch)
        sizes.append(index.searches_per_batch)
    assert sizes == [1, 2, 4]


@pytest.mark.parametrize("listening", [False, True], ids=["refusing", "silent"])
def test_a_dead_server_is_tried_once_for_all_publishers_and_its_password_is_not_logged(
    listening, caplog, monkeypatch
):
    monkeypatch.setattr(search, "_TIMEOUT", 0.2)
    monkeypatch.setattr(search, "_PAUSE", 60)
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        if listening:
            dead.listen()
        url = f"http://user:secret@127.0.0.1:{dead.getsockname()[1]}"
        harness = Harness("content", open_index=index_opener(url, "1"))
        harness.write("a", "Harbour strike")
        assert harness.ask("a") == []
        with pytest.raises(SearchUnavailable, match="a moment ago"):
            index_opener(url, "2")("content").count()
    assert len(caplog.records) == 1
    assert "secret" not in caplog.text


@pytest.mark.parametrize("url", ["", "localhost:9200", "ftp://localhost:9200", "http://localhost:port"])
def test_a_bad_url_is_refused(url):
    with pytest.raises(UserError, match="must look like"):
        index_opener(url, "1")
