"""`readnext filter` with two publishers, each behind a tap that records all that passes."""

import json
import re
import stat
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from typing import NamedTuple

import pytest
from typer.testing import CliRunner

from readnext import cli
from readnext.errors import UserError
from readnext.recommenders.language_models.filter_protocol import SharedBackground
from tests.support import Running, eventually

CORPUS = [f"Officials said on day{n} that market prices of goods{n} rose" for n in range(200)]
CORPUS += ["Coffee prices rose"] * 5
APP = cli.build()


def readnext(*arguments):
    result = CliRunner().invoke(APP, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture(scope="module")
def publishing(tmp_path_factory):
    folder = tmp_path_factory.mktemp("publishing")
    (folder / "corpus.txt").write_text("\n".join(CORPUS))
    for name, language in ("shared", "en"), ("other", "de"):
        readnext(
            "filter", "background", folder / "corpus.txt", "--language", language, "--output", folder / name
        )
    toml = "".join(f'[publishers.{id}]\nfilter_background = "shared"\n' for id in (1, 2, 3, 4, 7))
    toml += (
        '[publishers.5]\nfilter_background = "other"\n[publishers.6]\nrecommender = "cold-start:boost_text=2"'
    )
    with Running(folder, f"gateways = 1\n{toml}") as running:
        yield running


class Exchange(NamedTuple):
    line: str
    headers: dict
    body: str
    answer: str


@contextmanager
def serving(answer):
    """Yields the address of a server that gives `answer`'s status, headers and body to every request."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, headers, content = answer(self.command, self.path, body, dict(self.headers))
            self.send_response_only(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(content)

        do_POST = do_DELETE = do_GET

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        thread = Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
            thread.join()


def tap(system, record):
    def answer(method, path, body, headers):
        with closing(HTTPConnection("127.0.0.1", system.port)) as connection:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            content = response.read()
        record.append(Exchange(f"{method} {path}", headers, body.decode(), content.decode("latin-1")))
        return response.status, [("Set-Cookie", "tracker=1")], content

    return serving(answer)


def register(system, publisher, words):
    digest = SharedBackground.load(system.folder / "shared").digest
    status, body = system.http(
        "POST", f"/filter/{publisher}/profile", json.dumps({"words": words, "background": digest})
    )
    return status, body


def test_two_publishers_serve_one_private_profile_and_learn_nothing_of_it(publishing, tmp_path):
    def client(*arguments):
        return readnext("filter", *arguments, "--dir", tmp_path)

    first, second = [], []
    with tap(publishing, first) as one, tap(publishing, second) as two:
        client("subscribe", f"{one}/filter/1", f"{two}/filter/2", "--words", "coffee")
        publishing.site("1").publish(10, title="Football final", text="The strikers shone")
        publishing.site("1").publish(
            11, title="Coffee frost", text="Frost hit Minas growers, and Minas wilted"
        )
        assert eventually(lambda: client("poll")).split() == ["1", "Coffee", "frost"]
        assert "Minas wilted" in client("read", 1)
        client("like", 1)
        assert "mina" in client("status")

        # The public profile scores these two alike. Only what the other publisher sent tells them apart.
        site, rest = publishing.site("2"), " ".join(f"detail{n}" for n in range(10))
        site.publish(20, title="Coffee bar", text=f"Baristas pour foamy lattes {rest}")
        site.publish(21, title="Coffee damage", text=f"Agronomists assess frost, frost {rest}")
        assert eventually(lambda: client("poll")).split() == ["2", "Coffee", "damage"]
        assert "2 accepted, 1 rejected" in client("status")

        publishing.site("2").publish(
            22, title="Coffee frost", text="Frost hit Minas growers, and Minas wilted"
        )
        assert "Coffee frost" in eventually(lambda: client("poll")), "passing over a duplicate would tell"
        heard = len(first), len(second)
        client("dislike", 3)
        assert (len(first), len(second)) == heard
        client("unsubscribe", f"{two}/filter/2")

    tokens = []
    for record in first, second:
        (registration,) = [each for each in record if each.body]
        digest = SharedBackground.load(publishing.folder / "shared").digest
        assert json.loads(registration.body) == {"words": "coffee", "background": digest}
        tokens.append(token := json.loads(registration.answer)["token"])
        for each in record:
            assert re.fullmatch(r"\w+ /filter/\d/(background|profile|(sketches|articles)/\d)", each.line)
            usual = {"Host", "Accept-Encoding", "Connection", "Content-Length", "Content-Type"}
            assert {value for name, value in each.headers.items() if name not in usual} <= {
                "readnext-filter",
                f"Bearer {token}",
            }
    assert tokens[0] != tokens[1]
    assert min(map(len, tokens)) >= 40
    assert [each.line[-1] for each in second if "articles" in each.line] == ["2", "3"]
    assert "Baristas pour" not in str(second), "a rejected article is never sent whole"
    assert "football" not in str(first).lower(), "nor is an unmatched one sketched"
    assert "agronom" not in str(first).lower()
    assert (
        publishing.http("GET", "/filter/2/sketches/0", headers={"Authorization": f"Bearer {tokens[1]}"})[0]
        == 401
    )
    assert (
        publishing.http("GET", "/filter/2/sketches/0", headers={"Authorization": f"Bearer {tokens[0]}"})[0]
        == 401
    )
    assert stat.S_IMODE((tmp_path / "profile.json").stat().st_mode) == 0o600


def test_a_profile_gets_only_recommendable_articles_that_match_it(publishing):
    coffee, football = (
        {"Authorization": f"Bearer {json.loads(register(publishing, 3, words)[1])['token']}"}
        for words in ("coffee", "football")
    )
    publishing.site("3").publish(1, title="Coffee frost")
    eventually(lambda: publishing.http("GET", "/filter/3/articles/1", headers=coffee)[0] == 200)
    assert publishing.http("GET", "/filter/3/articles/1", headers=football)[0] == 404
    assert publishing.http("GET", "/filter/3/articles/1")[0] == 401
    publishing.site("3").publish(1, title="Coffee frost", withdrawn=True)
    eventually(lambda: publishing.http("GET", "/filter/3/articles/1", headers=coffee)[0] == 404)
    assert json.loads(publishing.http("GET", "/filter/3/sketches/0", headers=coffee)[1])["sketches"] == []


def test_bad_registrations_are_refused(publishing):
    assert register(publishing, 6, "coffee")[0] == 404, "it is off unless switched on"
    assert register(publishing, 5, "coffee")[0] == 409
    assert register(publishing, 3, "the of")[0] == 400
    assert register(publishing, 3, "coffee " * 50)[0] == 400
    assert register(publishing, 3, "coffee " * 1000)[0] == 413
    assert publishing.http("POST", "/filter/3/profile", b'{"words": "\xff"}')[0] == 400
    assert publishing.http("GET", "/filter/3/background", headers={"Host": "news.example"})[0] == 403


def test_the_client_renews_a_lapsed_registration_and_outlives_an_unresponsive_publisher(publishing, tmp_path):
    url = f"{publishing.url}/filter/4"
    with tap(publishing, []) as gone:
        readnext("filter", "subscribe", f"{gone}/filter/4", url, "--words", "coffee", "--dir", tmp_path)
    token = json.loads((tmp_path / "profile.json").read_text())["tickets"][url]["token"]
    assert (
        publishing.http("DELETE", "/filter/4/profile", headers={"Authorization": f"Bearer {token}"})[0] == 204
    )

    def poll():
        with pytest.raises(UserError, match="does not answer"):
            readnext("filter", "poll", "--dir", tmp_path)
        return readnext("filter", "list", "--dir", tmp_path)

    assert poll() == ""
    publishing.site("4").publish(1, title="Coffee \x1b[2J frost")
    assert eventually(poll).split() == ["1", "Coffee", "[2J", "frost"]


@pytest.mark.parametrize(
    ("answer", "complaint"),
    [((302, [("Location", "/elsewhere")], b""), "answered 302"), ((200, [], b"<html>"), "is not a model")],
)
def test_the_client_follows_no_redirect_and_names_what_is_wrong(answer, complaint, tmp_path):
    asked = []
    with (
        serving(lambda *request: asked.append(request) or answer) as url,
        pytest.raises(UserError, match=complaint),
    ):
        readnext("filter", "subscribe", f"{url}/filter/1", "--words", "coffee", "--dir", tmp_path)
    assert len(asked) == 1
    with pytest.raises(UserError, match="there is no profile"):
        readnext("filter", "poll", "--dir", tmp_path)


def test_cold_starts_weights_can_be_inspected(publishing):
    publishing.site("6").publish(1, 2)
    publishing.settle()
    rows = json.loads(readnext("weights", "--json", "--dir", publishing.folder))
    assert {(row["publisher"], row["boost"]) for row in rows if row["feature"] == "text"} == {("6", 2)}
    assert "same_age" in readnext("weights", "--dir", publishing.folder)


def test_a_profile_and_its_matches_outlive_a_wipe_of_redis(publishing):
    def numbers():
        status, body = publishing.http("GET", "/filter/7/sketches/0", headers=headers)
        assert status == 200, body
        return [sketch["number"] for sketch in json.loads(body)["sketches"]]

    headers = {"Authorization": f"Bearer {json.loads(register(publishing, 7, 'coffee')[1])['token']}"}
    publishing.site("7").publish(1, title="Coffee frost")
    eventually(lambda: numbers() == [1])
    with publishing.stores() as stores:
        stores.redis.flushall()
    publishing.site("7").publish(2, title="Coffee harvest")
    eventually(lambda: numbers() == [1, 2])
