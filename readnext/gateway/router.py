"""Which code answers which path."""

from tornado.web import Application, RequestHandler

from readnext.gateway import filter_routes, orp_route
from readnext.gateway.api import static
from readnext.gateway.api.call import Api, Call
from readnext.gateway.api.operations import OPERATIONS
from readnext.gateway.http import tornado_bridge
from readnext.gateway.http.server import Exchange
from readnext.gateway.services import Services


class Ready(RequestHandler):
    def initialize(self, services: Services) -> None:
        self._mirror = services.cache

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
        self._feed, self._api = orp_route.OrpRoute(services), Api(services, OPERATIONS)
        self._application = Application(
            [
                ("/readyz", Ready, {"services": services}),
                *static.routes(services.settings),
                *filter_routes.routes(services),
            ],
            default_handler_class=NotFound,
            log_function=lambda _: None,  # a path may hold the feed's secret
        )

    def handle(self, exchange: Exchange) -> None:
        if exchange.target.startswith("/v1/"):
            Call(self._api, exchange).serve()
        elif path := orp_route.match(exchange.target.partition("?")[0]):
            self._feed.serve(exchange, *path)
        else:
            tornado_bridge.serve(self._application, exchange)
