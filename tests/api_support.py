"""Drives the JSON API as a publisher's developer would, and serves the publisher's own pages."""

import http.client
import json
from collections import namedtuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from secrets import token_hex
from threading import Thread
from urllib.parse import quote, urlencode

from readnext.storage.mongo.api_keys import ApiKeys
from readnext.storage.mongo.editorial import RuleStore
from readnext.workers.jobs.archiver import Archiver

Answer = namedtuple("Answer", "status body headers")


class Api:
    def __init__(self, system, publisher=None):
        self.system, self.publisher = system, publisher or f"site-{token_hex(4)}"
        self.write, self.public = self.key("write"), self.key("public")

    def key(self, scope, **options):
        with self.system.stores() as stores:
            key = ApiKeys(stores).create(self.publisher, scope, **options)
        self.system.await_gateways()
        return key

    def call(self, method, path, body=None, key=..., headers=None, source="127.0.0.1"):
        """`source` is the loopback address that the call comes from."""
        key = self.write if key is ... else key
        headers = ({"Authorization": f"Bearer {key}"} if key else {}) | (headers or {})
        content = body if body is None or isinstance(body, bytes) else json.dumps(body)
        connection = http.client.HTTPConnection("127.0.0.1", self.system.port, 30, (source, 0))
        try:
            connection.request(method, f"/v1/{self.publisher}/{path}", content, headers)
            response = connection.getresponse()
            text = response.read().decode()
        finally:
            connection.close()
        is_json = text and response.headers["Content-Type"] == "application/json"
        return Answer(response.status, json.loads(text) if is_json else text, response.headers)

    def ok(self, *arguments, **options):
        answer = self.call(*arguments, **options)
        assert answer.status == 200, answer.body
        return answer.body

    def put(self, id, **fields):
        self.ok("PUT", f"articles/{quote(id, safe='')}", {"title": f"Story {id}"} | fields)

    def publish(self, *ids, **fields):
        """Returns once the gateways know the articles. The last is the newest."""
        self.ok("POST", "articles", [{"id": id, "title": f"Story {id}"} | fields for id in ids])
        self.settle()

    def settle(self):
        self.system.settle()

    def report(self, *events, **options):
        return self.ok("POST", "events", events, **options)

    def reply(self, key=..., headers=None, **query):
        return self.ok("GET", f"recommendations?{urlencode(query, doseq=True)}", key=key, headers=headers)

    def ask(self, key=..., **query):
        return [item["id"] for item in self.reply(key, **query)["items"]]

    def rule(self, method, *arguments):
        with self.system.stores() as stores:
            getattr(RuleStore(stores), method)(self.publisher, *arguments)
        self.system.await_gateways()

    def archived(self, kind=object):
        """The publisher's messages of one type, without our replies."""
        with self.system.stores() as stores:
            Archiver(stores).drain()
            found = stores.archive.deliveries(self.publisher, replies=False)
            return [delivery.message for delivery in found if isinstance(delivery.message, kind)]


class Website:
    """Serves `pages`: by path, HTML or a function of the request that returns status, headers and body."""

    def __init__(self):
        self.pages, self.requests = {}, []
        website = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                website.requests.append((self.path, self.headers))
                page = website.pages.get(self.path.partition("?")[0], lambda _: (404, {}, b""))
                as_html = 200, {"Content-Type": "text/html; charset=utf-8"}
                status, headers, body = page(self) if callable(page) else (*as_html, page.encode())
                self.send_response(status)
                for header in (headers | {"Content-Length": len(body)}).items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None  # a client may hang up
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        Thread(target=self._server.serve_forever, args=(0.02,)).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
