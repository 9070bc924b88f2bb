"""CPU per reply by the JSON API against ORP.

python benchmarks/api.py [ORP_LOG]
"""

import http.client
import socket
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from urllib.parse import urlencode

from readnext.feed import orp
from readnext.feed.messages import Request
from readnext.feed.orp import form
from readnext.lab.bench.traffic import Traffic, made_up_samples, samples_from
from readnext.lab.load.sender import Outgoing, send
from readnext.lab.system import System, cpu_seconds
from readnext.storage.mongo.api_keys import ApiKeys

ROUNDS, ROUND_SIZE, CONNECTIONS = 8, 3200, 32
BROWSER = (
    "Origin: http://localhost\r\nUser-Agent: Mozilla/5.0 (X11; Linux x86_64) Gecko/20100101 Firefox/140.0\r\n"
)


def exchange(port: int, requests: Iterator[bytes]) -> None:
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_connection(("127.0.0.1", port))) for _ in range(CONNECTIONS)
        ]
        are_full = []
        while wave := list(zip(sockets, requests, strict=False)):
            for connection, request in wave:
                connection.sendall(request)
            for connection, _ in wave:
                with http.client.HTTPResponse(connection) as response:
                    response.begin()
                    body = response.read()
                assert response.status == 200, body
                are_full.append(body.count(b",") >= 5)
    assert sum(are_full) > 0.95 * len(are_full)  # the smallest publishers have only a few articles


def replies(paths: list[Path]) -> None:
    """The routes take turns with the same readers and articles, so that noise falls on all alike."""
    traffic = Traffic(samples_from(paths) if paths else made_up_samples())
    with tempfile.TemporaryDirectory() as folder, System(Path(folder), 'deadline = "1s"') as system:
        with system.stores() as stores:
            keys = {
                (publisher, scope): ApiKeys(stores).create(publisher, scope, rate=10**9)
                for publisher in {article.publisher for article in traffic.articles}
                for scope in ("write", "public")
            }
        send(system.feed_url, map(Outgoing, traffic.item_updates()))
        send(system.feed_url, map(Outgoing, islice(traffic.pages(0.14), 5000)))
        time.sleep(3)

        def as_route(route: str, content: bytes) -> bytes:
            if route == "ORP":
                return b"POST /orp HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%b" % (
                    len(content),
                    content,
                )
            asked = orp.decode(*form.unwrap(content))[1]
            assert isinstance(asked, Request)
            query = {name: getattr(asked, name) or "" for name in ("reader", "article", "widget", "device")}
            if route == "public":
                query["reader"] = query["reader"] and query["reader"].zfill(32)
            return (
                f"GET /v1/{asked.publisher}/recommendations?{urlencode(query)} HTTP/1.1\r\n"
                "Host: localhost\r\n"
                f"Authorization: Bearer {keys[asked.publisher, route]}\r\n{BROWSER * (route == 'public')}\r\n"
            ).encode()

        processes, spent = system.processes(), {route: Counter[str]() for route in ("ORP", "write", "public")}
        for route in [*spent] * ROUNDS:
            requests = [as_route(route, content) for content in islice(traffic.pages(1), ROUND_SIZE)]
            spent[route].subtract({name: cpu_seconds(each) for name, each in processes.items()})
            exchange(system.port, iter(requests))
            time.sleep(1.5)  # for the replies to be stored, and learnt from
            spent[route].update({name: cpu_seconds(each) for name, each in processes.items()})
    for route, by_part in spent.items():
        figures = (
            f"{label} {own / ROUNDS / ROUND_SIZE * 1e6:.0f} us ({own / of_orp:.2f} of ORP's)"
            for label, own, of_orp in (
                ("gateways", by_part["gateway"], spent["ORP"]["gateway"]),
                ("whole system", by_part.total(), spent["ORP"].total()),
            )
        )
        print(f"{route}: {', '.join(figures)}")


if __name__ == "__main__":
    replies([Path(name) for name in sys.argv[1:]])
