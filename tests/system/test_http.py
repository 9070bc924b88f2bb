"""The corners of HTTP, through NGINX."""

import gzip
import http.client
import json
import socket
import zlib

import pytest

from readnext.feed import orp
from readnext.feed.messages import Request
from readnext.feed.orp import encoder, form
from tests.api_support import Api

GZIP = {"Content-Encoding": "gzip"}


def send(system, start, body=b"", half_closes=False):
    with socket.create_connection(("127.0.0.1", system.port), 30) as client:
        client.sendall(f"{start}\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body)
        if half_closes:
            client.shutdown(socket.SHUT_WR)
        with http.client.HTTPResponse(client, method=start.split()[0]) as response:
            response.begin()
            return response.status, response.headers, response.read()


@pytest.mark.parametrize("path", ["/widget.js", "/openapi.json", "/readyz", "/orp"])
def test_head_gives_the_length_of_get_and_304_gives_none(system, path):
    _, headers, body = send(system, f"GET {path} HTTP/1.1")
    status, told, _ = send(system, f"HEAD {path} HTTP/1.1")
    assert body and (status, told["Content-Length"]) == (200, str(len(body)))
    for method in ("GET", "HEAD") if "." in path else ():
        status, told, _ = send(system, f"{method} {path} HTTP/1.1\r\nIf-None-Match: {headers['ETag']}")
        assert (status, told["Content-Length"]) == (304, None)


def test_a_half_closed_client_is_answered(system, site):
    content = encoder.to_form(Request(site.publisher))
    for _ in range(20):
        status, _, body = send(system, "POST /orp HTTP/1.1", content, half_closes=True)
        assert (status, orp.decode_reply(body)) == (200, ())


def test_a_gzipped_message_is_taken_up_to_the_limit(system, site):
    item = {"id": 1, "domainid": site.publisher}
    content = json.dumps(item).encode().ljust(form.MAX_BYTES)
    assert system.post(gzip.compress(content), headers=GZIP) == (200, "")
    assert system.post(gzip.compress(content + b" "), headers=GZIP)[0] == 413
    assert system.post(content, headers={"Content-Encoding": "UTF-8"}) == (200, "")
    assert system.exported("--publisher", site.publisher) == [(orp.ITEM, item)] * 2


@pytest.mark.parametrize(
    ("encoding", "content", "status", "cause"),
    [
        ("gzip", b"{}", 400, "not valid gzip"),
        ("gzip", gzip.compress(b"{}")[:-1], 400, "not one whole gzip stream"),
        ("GZIP", gzip.compress(b"{}") * 2, 400, "not one whole gzip stream"),
        ("deflate", zlib.compress(b"{}"), 415, "use gzip"),
        # The damage at its end is never reached.
        ("gzip", gzip.compress(bytes(4 * form.MAX_BYTES))[:-8] + bytes(8), 413, "larger than 256 KiB"),
    ],
    ids=range(5),
)
def test_a_bad_encoding_is_refused_by_cause(system, encoding, content, status, cause):
    answer = system.post(content, headers={"Content-Encoding": encoding})
    assert (answer[0], cause in answer[1]) == (status, True)


def test_each_call_of_the_api_keeps_its_limit_when_gzipped(system):
    api = Api(system)
    for path, entry, limit in (
        ("articles", {"id": "a", "title": "A"}, 8 * 2**20),
        ("events", {"type": "view", "article": "a"}, form.MAX_BYTES),
    ):
        for excess, status in (0, 200), (1, 413):
            content = gzip.compress(json.dumps([entry]).encode().ljust(limit + excess), 1)
            assert api.call("POST", path, content, headers=GZIP).status == status
