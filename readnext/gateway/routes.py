"""Which code answers which path."""

from typing import Any

from tornado.httputil import (
    HTTPConnection,
    HTTPHeaders,
    HTTPMessageDelegate,
    HTTPServerConnectionDelegate,
)
from tornado.web import Application, RequestHandler

from readnext.gateway import feed, sketches
from readnext.gateway.services import Services


class Ready(RequestHandler):
    def get(self) -> None:
        self.set_header("Content-Type", "text/plain")
        self.write("ready\n")

    head = get


class NotFound(RequestHandler):
    def prepare(self) -> None:
        self.set_status(404)
        self.set_header("Content-Type", "text/plain")
        self.finish("no such path: the feed is POST /orp\n")


class Router(HTTPServerConnectionDelegate):
    """The feed goes straight to a message delegate, and all else to ordinary handlers."""

    def __init__(self, services: Services) -> None:
        self.services = services
        self.application = Application(
            [("/readyz", Ready), *sketches.routes(services)],
            default_handler_class=NotFound,
            log_function=lambda _: None,  # a path may hold the feed's secret
        )

    def start_request(self, server_conn: object, request_conn: HTTPConnection) -> HTTPMessageDelegate:
        return _Routed(self, server_conn, request_conn)


class _Routed(HTTPMessageDelegate):
    def __init__(self, router: Router, server: object, connection: HTTPConnection) -> None:
        self._router, self._server, self._connection = router, server, connection

    def headers_received(self, start_line: Any, headers: HTTPHeaders) -> None:
        self._target: HTTPMessageDelegate
        if path := feed.match(start_line.path.partition("?")[0]):
            self._target = feed.FeedMessage(
                self._router.services, self._connection, start_line.method, headers, path
            )
        else:
            self._target = self._router.application.start_request(self._server, self._connection)
            self._target.headers_received(start_line, headers)

    def data_received(self, chunk: bytes) -> None:
        self._target.data_received(chunk)

    def finish(self) -> None:
        self._target.finish()
