"""Reads the dashboard's pages, and serves them with settings of a test's own."""

import asyncio
import csv
import http.client
import io
from base64 import b64encode
from threading import Thread
from urllib.parse import urlencode

from tornado.httpserver import HTTPServer
from tornado.netutil import bind_sockets

from readnext.dashboard.main import application
from readnext.dashboard.monitor import Monitor

PASSWORD = "open sesame"
_TOKEN = "ab" * 16


def rows(page, table):
    return [line.split("\t") for line in page.locator(f"#table-{table} tbody tr").all_inner_texts()]


def records(text):
    return list(csv.DictReader(io.StringIO(text.removeprefix("\N{BYTE ORDER MARK}"))))


def watch(page, url):
    """The list of script errors, refusals by the content policy, and requests to another host."""
    faults = []
    page.on("pageerror", faults.append)
    page.on("console", lambda line: "status of 40" in line.text or faults.append(line.text))
    page.on("request", lambda it: it.url.startswith(url) or faults.append(it.url))
    page.on("dialog", lambda dialog: dialog.accept() if dialog.type == "confirm" else faults.append(dialog))
    return faults


class Dashboard:
    """A second dashboard on a running system's stores. It does not register, so NGINX never uses it."""

    def __init__(self, settings, stores):
        self._application = application(settings, stores, Monitor(stores, settings))
        self._sockets = bind_sockets(0, "127.0.0.1")
        self.port = self._sockets[0].getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self._loop, self._stopping = asyncio.new_event_loop(), asyncio.Event()
        self._thread = Thread(target=self._loop.run_until_complete, args=(self._serve(),))

    def ask(self, name, path, form=None, password=PASSWORD):
        headers = {"Authorization": "Basic " + b64encode(f"{name}:{password}".encode()).decode()}
        headers |= {"Cookie": f"readnext_xsrf={_TOKEN}", "Content-Type": "application/x-www-form-urlencoded"}
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request(
                "POST" if form else "GET", path, form and urlencode(form | {"_xsrf": _TOKEN}), headers
            )
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()

    async def _serve(self):
        server = HTTPServer(self._application)
        server.add_sockets(self._sockets)
        await self._stopping.wait()
        server.stop()
        await server.close_all_connections()
        await self._loop.shutdown_default_executor()

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()
        self._loop.close()
