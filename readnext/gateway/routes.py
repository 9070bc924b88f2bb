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
from readnext.gateway.api import files
from readnext.gateway.api.call import Api, Call
from readnext.gateway.api.operations import OPERATIONS
from readnext.gateway.services import Services


class Ready(RequestHandler):
    def initialize(self, services: Services) -> None:
        self._mirror = services.mirror

    def get(self) -> None:
        self.set_header("Content-Type", "text/plain")
        if self._mirror.is_loaded.is_set():
            self.write("ready\n")
        else:
            self.set_status(503)
            self.write("waiting for Redis\n")

    head = get


class NotFound(RequestHandler):
    def prepare(self) -> None:
        self.set_status(404)
        self.set_header("Content-Type", "text/plain")
        self.finish("no such path: the feed is POST /orp\n")


class Router(HTTPServerConnectionDelegate):
    """The feed and the API go straight to message delegates, and all else to ordinary handlers."""

    def __init__(self, services: Services) -> None:
        self.services = services
        self.api = Api(services, OPERATIONS)
        self.application = Application(
            [
                ("/readyz", Ready, {"services": services}),
                *files.routes(services.settings),
                *sketches.routes(services),
            ],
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
        if start_line.path.startswith("/v1/"):
            self._target = Call(self._router.api, self._connection, start_line, headers)
        elif path := feed.match(start_line.path.partition("?")[0]):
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
