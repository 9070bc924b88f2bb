"""Which code answers which path."""

from tornado.web import Application, RequestHandler

from readnext.gateway import bridge, feed, sketches
from readnext.gateway.api import files
from readnext.gateway.api.call import Api, Call
from readnext.gateway.api.operations import OPERATIONS
from readnext.gateway.http import Exchange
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


class Router:
    """The feed and the API are answered directly, and all else by ordinary handlers."""

    def __init__(self, services: Services) -> None:
        self._feed, self._api = feed.Feed(services), Api(services, OPERATIONS)
        self._application = Application(
            [
                ("/readyz", Ready, {"services": services}),
                *files.routes(services.settings),
                *sketches.routes(services),
            ],
            default_handler_class=NotFound,
            log_function=lambda _: None,  # a path may hold the feed's secret
        )

    def handle(self, exchange: Exchange) -> None:
        if exchange.target.startswith("/v1/"):
            Call(self._api, exchange).serve()
        elif path := feed.match(exchange.target.partition("?")[0]):
            self._feed.serve(exchange, *path)
        else:
            bridge.serve(self._application, exchange)
