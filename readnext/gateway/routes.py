"""Every path that a gateway serves."""

from functools import partial
from hashlib import sha256

import orjson

from readnext import access
from readnext.gateway import filter_routes, orp_route
from readnext.gateway.api import call, openapi, static
from readnext.gateway.api.operations import OPERATIONS
from readnext.gateway.http.router import Route, Router, respond_file, respond_text
from readnext.gateway.http.server import Exchange
from readnext.gateway.services import Services
from readnext.settings import Settings


def router(services: Services) -> Router:
    description = orjson.dumps(openapi.describe(OPERATIONS))
    routes = [
        *call.routes(services, OPERATIONS),
        *orp_route.routes(services),
        *filter_routes.routes(services),
        Route("GET HEAD", "/readyz", partial(_readiness, services)),
        Route("GET", "/offsets", partial(_offsets, services)),
        _file(services.settings, r"/openapi\.json", description, "application/json"),
        _file(services.settings, r"/widget\.js", static.widget(), "text/javascript; charset=utf-8"),
    ]
    return Router(routes, "no such path: the feed is POST /orp")


def _readiness(services: Services, exchange: Exchange) -> None:
    if services.cache.is_loaded.is_set():
        respond_text(exchange, 200, "ready")
    else:
        respond_text(exchange, 503, "waiting for Redis")


def _offsets(services: Services, exchange: Exchange) -> None:
    """For each partition, the last published change that replies reflect. NGINX does not pass it on."""
    if services.recommendations.variants.adopt_plans():
        respond_text(exchange, 200, b" ".join(services.cache.offsets).decode())
    else:
        respond_text(exchange, 503, "loading an experiment's recommenders")


def _file(settings: Settings, path: str, content: bytes, media_type: str) -> Route:
    headers = {"Content-Type": media_type, "Cache-Control": "max-age=3600"}
    headers["Access-Control-Allow-Origin"] = "*"
    digest = sha256(content).hexdigest()

    def serve(exchange: Exchange) -> None:
        if access.may_call(settings, exchange.headers):
            respond_file(exchange, content, digest, headers)
        else:
            respond_text(exchange, 403, access.ONLY_LOCAL)

    return Route("GET HEAD", path, serve)
