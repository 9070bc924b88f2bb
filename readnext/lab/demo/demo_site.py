"""A small news site that shows the simulator's articles, with the widget under each."""

from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from threading import Event, Thread
from typing import Any

from jinja2 import Template

from readnext.catalogue.cards import Card
from readnext.settings import Settings
from readnext.storage.connect import OUTAGES
from readnext.storage.mongo.api_keys import ApiKeys
from readnext.storage.redis.lists import read_state
from readnext.storage.stores import Stores

_KEY_NAME = "the demo's site"
_ON_FRONT_PAGE = 18
_PAGE = Template(files(__package__).joinpath("demo_site.html").read_text("utf-8"), autoescape=True)


def serve(settings: Settings, publisher: str, stopping: Event) -> str:
    """Serves the site on a loopback port until told to stop, and returns its URL."""
    stores = Stores(settings.redis, settings.mongodb)
    keys = ApiKeys(stores)
    for old in keys.listed(publisher):
        if old.name == _KEY_NAME and not old.revoked:
            keys.revoke(old.id)
    widget = {
        "api": settings.url,
        "publisher": publisher,
        "key": keys.create(publisher, "public", name=_KEY_NAME),
    }

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            try:
                status, page = _page(self.path, read_state(stores.redis, publisher).cards)
            except OUTAGES:
                self.send_error(503)
                return
            self.send_response(status)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.end_headers()
            self.wfile.write(_PAGE.render(widget | page).encode())

        def log_message(self, *_: object) -> None:
            """The demo's terminal is for the system's own messages."""

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.timeout = 0.2

    def run() -> None:
        with stores, server:
            while not stopping.is_set():
                server.handle_request()

    Thread(target=run, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


def _page(path: str, cards: dict[str, Card]) -> tuple[int, dict[str, Any]]:
    id = path.partition("?")[0].rpartition("/")[2]
    if id in cards:
        return 200, {"id": id, "story": cards[id], "section": path.split("/")[1]}
    recommendable = sorted((each for each in cards.items() if each[1].until), key=lambda each: -each[1].born)
    stories = [(card.title, card.url.split("/")[-2], id) for id, card in recommendable if "/" in card.url]
    return 404 if id else 200, {"stories": stories[:_ON_FRONT_PAGE]}
