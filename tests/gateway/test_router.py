import asyncio

import pytest
import uvloop

from readnext.gateway.http.router import ANY, Route, Router, respond_file, respond_text
from readnext.gateway.http.server import Exchange


def echo(exchange, **parameters):
    respond_text(exchange, 200, str(parameters))


async def divide(exchange, by):
    await asyncio.sleep(0)
    respond_text(exchange, 200, str(6 // int(by)))


ROUTES = [
    Route("GET", "/a/{id}/similar", echo),
    Route("PUT DELETE", "/a/{rest...}", echo),
    Route(ANY, "/divide/{by}", divide),
    Route("GET", "/file", lambda exchange: respond_file(exchange, b"content", "v1", {})),
]


def ask(request, headers=None):
    async def exchange():
        answers = asyncio.Queue()
        made = Exchange(*request.split(), headers or {}, b"", 0, lambda *answer: answers.put_nowait(answer))
        Router(ROUTES, "nowhere").handle(made)
        head, body = await asyncio.wait_for(answers.get(), 30)
        return int(head.split()[1]), body.decode().strip()

    return uvloop.run(exchange())


@pytest.mark.parametrize(
    ("request_line", "answer"),
    [
        ("GET /a/x%2Fy/similar?limit=1", (200, "{'id': 'x%2Fy'}")),
        ("DELETE /a/x/y/similar", (200, "{'rest': 'x/y/similar'}")),
        ("POST /a/x", (405, "this path takes PUT, DELETE")),
        ("PUT /a/", (404, "nowhere")),
        ("PATCH /divide/2", (200, "3")),
        ("GET /divide/0", (500, "")),
    ],
)
def test_the_first_matching_path_answers(request_line, answer):
    assert ask(request_line) == answer


def test_a_file_is_sent_unless_the_client_has_that_version():
    assert ask("GET /file", {"If-None-Match": '"v0"'}) == (200, "content")
    assert ask("GET /file", {"If-None-Match": '"v0", W/"v1"'}) == (304, "")
