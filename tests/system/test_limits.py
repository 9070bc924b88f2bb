"""Input past each limit that the manual states is refused, by processes that have little memory to spare."""

import json
import resource
import socket
from contextlib import suppress

import pytest

from readnext.feed import orp
from readnext.feed.orp import form
from tests.api_support import Api

SPARE = 64 * 2**20
MIB = 2**20


@pytest.fixture(scope="module")
def api(system):
    api, processes = Api(system), system.processes()
    capped = [each for name in ("nginx", "gateway", "dashboard") for each in processes[name]]
    before = [each.rlimit(resource.RLIMIT_DATA) for each in capped]
    logged = len(system.log.read_text())
    for each, (_, hard) in zip(capped, before, strict=True):
        each.rlimit(resource.RLIMIT_DATA, (each.memory_info().data + SPARE, hard))
    yield api
    for each, limits in zip(capped, before, strict=True):
        each.rlimit(resource.RLIMIT_DATA, limits)
    assert "MemoryError" not in system.log.read_text()[logged:]
    assert api.archived() == []


def repeated(entry, size):
    """A JSON list of that entry, nearly that long."""
    text = json.dumps(entry, separators=(",", ":"))
    return f"[{','.join([text] * (size // (len(text) + 1) - 50))}]"


@pytest.mark.parametrize("is_chunked", [False, True])
@pytest.mark.parametrize("path", ["/orp", "/v1/1/events", "/v1/1/articles", "/filter/1/profile", "/rules"])
def test_an_endless_body_is_refused_before_it_ends(system, api, path, is_chunked):
    length = "Transfer-Encoding: chunked" if is_chunked else f"Content-Length: {10**12}"
    with socket.create_connection(("127.0.0.1", system.port), 30) as client:
        client.sendall(f"POST {path} HTTP/1.1\r\nHost: localhost\r\n{length}\r\n\r\n".encode())
        for _ in range(9 * is_chunked):
            with suppress(ConnectionError):
                client.sendall(b"%x\r\n%b\r\n" % (MIB, b"x" * MIB))
        assert client.recv(12) == b"HTTP/1.1 413"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"context": {"simple": {"27": 1}}, "limit": 10**9}, "between 0 and 100"),
        ({"context": {"simple": {"27": 1, "57": "x" * 200_000}}}, "longer than 200"),
    ],
    ids=["limit", "id"],
)
def test_the_feeds_limits(system, api, body, cause):
    status, reason = system.post(form.wrap(orp.REQUEST, json.dumps(body)))
    assert (status, cause in reason) == (400, True)


CALLS = {
    "articles": ("POST", "articles", repeated({"id": "a", "title": "A"}, 8 * MIB), "body"),
    "keywords": ("PUT", "articles/a", f'{{"title":"A","keywords":{repeated("ab", 8 * MIB)}}}', "body"),
    "text": ("PUT", "articles/a", f'{{"title":"A","text":"{"x" * 7 * MIB}"}}', "text"),
    "events": ("POST", "events", repeated({"type": "shown"}, MIB // 4), "body"),
    "id": ("PUT", f"articles/{'a' * 30_000}", '{"title":"A"}', "id"),
    "address": ("GET", f"recommendations?article=https://a.example/{'a' * 2000}", "", "article"),
    "limit": ("GET", f"recommendations?limit={10**9}", "", "limit"),
    "exclude": ("GET", f"recommendations?exclude={'a,' * 15_000}", "", "exclude"),
    "excludes": ("GET", f"recommendations?{'exclude=a&' * 3000}", "", "exclude"),
    "URL": ("GET", f"recommendations?reader={'a' * 40_000}", "", None),
}


@pytest.mark.parametrize("call", CALLS)
def test_the_apis_limits(api, call):
    method, path, body, field = CALLS[call]
    answer = api.call(method, path, body.encode())
    assert (answer.status, answer.body.get("field")) == (400, field)


def test_a_log_of_too_many_publishers(system, tmp_path):
    rows = (f"{1_700_000_000 + number},r,a,{number}\n" for number in range(1001))
    (file := tmp_path / "views.csv").write_text("time,reader,article,publisher\n" + "".join(rows))
    done = system.command("evaluate", str(file), "--recommender", "ring")
    assert (done.returncode, "over 1000 publishers" in done.stderr) == (1, True)
