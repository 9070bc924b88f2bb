import asyncio
import socket

import pytest
import uvloop

from readnext.gateway.http.server import MAX_REQUEST_BYTES, Server, head_of

LAST = b"GET /last HTTP/1.1\r\nConnection: close\r\n\r\n"


def echo(exchange):
    said = f"[{exchange.target} {exchange.headers.get('X-Request-Id')} {exchange.body.decode()}]".encode()
    if exchange.target == "/faulty":
        raise ZeroDivisionError
    if exchange.target == "/slow":
        asyncio.get_running_loop().call_later(0.01, exchange.respond, head_of(200), said)
    else:
        exchange.respond(head_of(200), said)


def converse(*pieces, half_closes=False):
    async def talk():
        server, listener = Server(echo), socket.create_server(("127.0.0.1", 0))
        await server.serve(listener)
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        for piece in pieces:
            writer.write(piece)
            await asyncio.sleep(0.001)
        if half_closes:
            writer.write_eof()
        heard = await reader.read()
        writer.close()
        await server.drain()
        return heard

    return uvloop.run(talk())


def test_a_request_may_come_in_pieces_and_in_any_letter_case():
    request = b"POST /a HTTP/1.1\r\nx-REQUEST-id: 7\r\nTransfer-Encoding: chunked\r\n\r\n"
    request += b"1\r\nx\r\n1\r\ny\r\n0\r\n\r\n"
    heard = converse(*(request[at : at + 3] for at in range(0, len(request), 3)), LAST)
    assert heard.startswith(b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n[/a 7 xy]")
    assert heard.endswith(b"[/last None ]")


def test_pipelined_requests_are_answered_in_order():
    targets = [b"/slow", *(b"/%d" % number for number in range(2000))]
    heard = converse(b"".join(b"GET %b HTTP/1.1\r\n\r\n" % target for target in targets) + LAST)
    assert [part.split()[0] for part in heard.split(b"[")[1:]] == [*targets, b"/last"]


def test_head_gets_the_length_without_the_body():
    assert converse(LAST.replace(b"GET", b"HEAD")).endswith(b"Length: 13\r\nConnection: close\r\n\r\n")


@pytest.mark.parametrize("status", [400, 413])
def test_what_cannot_be_served_ends_the_connection(status):
    endless = b"POST / HTTP/1.1\r\nContent-Length: 99999999\r\n\r\n".ljust(MAX_REQUEST_BYTES + 1)
    assert converse(endless if status == 413 else b"nonsense\r\n\r\n").startswith(b"HTTP/1.1 %d" % status)


@pytest.mark.parametrize("count", [0, 1, 3])
def test_a_half_closed_client_gets_every_answer(count):
    assert (
        converse(b"GET /slow HTTP/1.1\r\n\r\n" * count + b"GET /", half_closes=True).count(b"200 OK") == count
    )


def test_a_fault_gets_500(caplog):
    assert converse(b"GET /faulty HTTP/1.1\r\n\r\n").startswith(b"HTTP/1.1 500")
    assert "ZeroDivisionError" in caplog.text
