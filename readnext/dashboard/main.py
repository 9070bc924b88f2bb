"""The dashboard process."""

import asyncio
import importlib
import pkgutil
from contextlib import suppress
from pathlib import Path
from threading import Event, Thread

from jinja2 import Environment, PackageLoader, StrictUndefined
from tornado.httpserver import HTTPServer
from tornado.web import Application

from readnext import process
from readnext.dashboard import pages
from readnext.dashboard.catalogue_cache import CatalogueCache
from readnext.dashboard.login import AuthenticatedHandler
from readnext.dashboard.monitor import CHECK_SECONDS, Monitor
from readnext.dashboard.page import TEMPLATE_GLOBALS, Page
from readnext.dashboard.prometheus import PrometheusHandler
from readnext.listening import listen
from readnext.settings import Settings
from readnext.storage.connect import OUTAGES
from readnext.storage.redis.service_registry import BEAT_SECONDS, ServiceInstance
from readnext.storage.stores import Stores

_MAX_FORM_BYTES = 256 * 1024


class UnknownPathHandler(AuthenticatedHandler):
    async def prepare(self) -> None:
        await super().prepare()
        self.refuse(404, "no such path: the dashboard is at /, and the feed is POST /orp")

    def check_xsrf_cookie(self) -> None:
        """It changes nothing."""


def application(settings: Settings, stores: Stores, monitor: Monitor) -> Application:
    for module in pkgutil.iter_modules(pages.__path__, f"{pages.__name__}."):
        importlib.import_module(module.name)
    kinds = [kind for base in Page.__subclasses__() for kind in (base, *base.__subclasses__())]
    menu = sorted((kind for kind in kinds if hasattr(kind, "path")), key=lambda page: page.order)
    templates = Environment(
        loader=PackageLoader(__package__), autoescape=True, trim_blocks=True, undefined=StrictUndefined
    )
    templates.globals.update(TEMPLATE_GLOBALS, menu=menu)
    shared = {"config": settings, "stores": stores}
    return Application(
        [("/metrics", PrometheusHandler, shared), *((page.path, page, shared) for page in menu)],
        default_handler_class=UnknownPathHandler,
        default_handler_args=shared,
        static_path=str(Path(__file__).parent / "static"),
        templates=templates,
        monitor=monitor,
        catalogues=CatalogueCache(stores),
        compress_response=True,
        xsrf_cookies=True,
        xsrf_cookie_name="readnext_xsrf",
        # Not Strict: arriving from another site would then replace the token of every open tab.
        xsrf_cookie_kwargs={"httponly": True, "samesite": "Lax"},
        log_function=lambda _: None,  # a mistyped feed URL ends up here, secret and all
    )


def run(settings: Settings, address: str) -> None:
    stopping = process.begin("dashboard")
    with Stores(settings.redis, settings.mongodb) as stores:
        with suppress(*OUTAGES):
            stores.check_formats()
        asyncio.run(_serve(settings, stores, address, stopping))


async def _serve(settings: Settings, stores: Stores, address: str, stopping: Event) -> None:
    monitor = Monitor(stores, settings)
    server = HTTPServer(application(settings, stores, monitor), max_body_size=_MAX_FORM_BYTES)
    listener, address = listen(address, settings)
    server.add_socket(listener)
    Thread(
        target=process.repeat, args=("the monitor", monitor.step, CHECK_SECONDS, stopping), daemon=True
    ).start()
    member = ServiceInstance("dashboard", [], address)
    await asyncio.to_thread(
        process.repeat, "the heartbeat", lambda: stores.registry.beat(member), BEAT_SECONDS, stopping
    )
    server.stop()
    with suppress(*OUTAGES):
        stores.registry.leave(member)
    await server.close_all_connections()
