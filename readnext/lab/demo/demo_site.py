"""A small news site that shows the simulator's articles, with several placements on each page."""

from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from random import Random
from threading import Event, Thread
from typing import Any

from jinja2 import Template

from readnext.catalogue.cards import Card
from readnext.serving.placements import Placement
from readnext.settings import Settings
from readnext.storage.connect import OUTAGES
from readnext.storage.mongo.api_keys import ApiKeys
from readnext.storage.mongo.placements import PlacementStore
from readnext.storage.redis.lists import read_state
from readnext.storage.stores import Stores

_KEY_NAME = "the demo's site"
_PLACEMENTS = {
    "most-read": Placement(recommender="popular"),
    "latest": Placement(recommender="most-recent"),
    "same-story": Placement(recommender="related"),
}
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
    placements, own = PlacementStore(stores), settings.of(publisher)
    for name in _PLACEMENTS.keys() - placements.of(publisher, own).keys():  # the user may have changed one
        placements.put(publisher, own, name, _PLACEMENTS[name])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            if self.path.startswith("/images/"):
                self.send(200, "image/svg+xml", _picture(self.path))
                return
            try:
                page = _page(self.path, read_state(stores.redis, publisher).cards)
            except OUTAGES:
                self.send_error(503)
                return
            self.send(404 if page.get("is_missing") else 200, "text/html", _PAGE.render(widget | page))

        def send(self, status: int, media_type: str, text: str) -> None:
            self.send_response(status)
            self.send_header("Content-Type", f"{media_type}; charset=utf-8")
            self.end_headers()
            self.wfile.write(text.encode())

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


def _page(path: str, cards: dict[str, Card]) -> dict[str, Any]:
    id = path.partition("?")[0].rpartition("/")[2]
    if id in cards:
        return {"id": id, "story": cards[id], "section": path.split("/")[1]}
    return {"is_missing": bool(id)}


def _picture(name: str) -> str:
    """A landscape, always the same for one name, as large as a news site's photographs."""
    random = Random(name)
    hue = random.randrange(360)
    shapes = [
        f'<rect width="1200" height="800" fill="hsl({hue} 45% 82%)"/>',
        f'<circle cx="{random.randrange(200, 1000)}" cy="290" r="90" fill="#fffb"/>',
    ]
    for top, lightness in ((340, 64), (470, 47), (600, 30)):
        ridge = " ".join(f"{x},{top + random.randrange(130)}" for x in range(0, 1201, 200))
        shapes.append(f'<polygon points="0,800 {ridge} 1200,800" fill="hsl({hue + 20} 32% {lightness}%)"/>')
    return f'<svg xmlns="http://www.w3.org/2000/svg" width="1200" height="800">{"".join(shapes)}</svg>'
