"""A real OpenSearch for tests: one small node on loopback, in a folder of its own."""

import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

from readnext.local.programs import locate

_MODULES = ("mapper-extras", "transport-netty4")  # the rest only slow the start


class OpenSearch:
    def __init__(self, process, port):
        self.process, self.port = process, port
        self.url = f"http://127.0.0.1:{port}"

    def call(self, method, path):
        connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request(method, path)
            return json.load(connection.getresponse())
        finally:
            connection.close()

    @contextmanager
    def frozen(self):
        """The worst outage: connections open, and nothing answers."""
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)


@contextmanager
def running_opensearch():
    installed = locate("opensearch", "opensearch").resolve().parents[1]
    with tempfile.TemporaryDirectory(prefix="readnext-search-") as name, socket.socket() as free:
        folder, home = Path(name), Path(name, "opensearch")
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
        free.close()
        # It refuses to run as root, and another user cannot read root's cache: so it runs from a copy.
        user = "nobody" if os.geteuid() == 0 else None
        shutil.copytree(installed, home, ignore=shutil.ignore_patterns("modules", "plugins"))
        for module in _MODULES:
            shutil.copytree(installed / "modules" / module, home / "modules" / module)
        if not (home / "jdk").exists():
            shutil.copytree(installed.parents[1] / "lib" / "jvm", home / "jdk")
        (home / "plugins").mkdir()
        settings = {
            "discovery.type": "single-node",
            "network.host": "127.0.0.1",
            "http.port": port,
            "transport.port": 0,
            "cluster.routing.allocation.disk.threshold_enabled": False,
        }
        (home / "config" / "opensearch.yml").write_text(json.dumps(settings))
        if user:
            for path in (folder, *folder.rglob("*")):
                shutil.chown(path, user)
        environment = {
            "PATH": os.defpath,
            "OPENSEARCH_JAVA_HOME": str(home / "jdk"),
            "OPENSEARCH_JAVA_OPTS": "-Xms512m -Xmx512m -XX:TieredStopAtLevel=1",
            "OPENSEARCH_TMPDIR": name,
        }
        log = folder / "output.log"
        with log.open("wb") as output:
            process = subprocess.Popen(
                home / "bin" / "opensearch",
                cwd=home,
                env=environment,
                user=user,
                stdout=output,
                stderr=output,
            )
        try:
            server = OpenSearch(process, port)
            _wait_until_ready(server, log)
            yield server
        finally:
            process.kill()
            process.wait()


def _wait_until_ready(server, log):
    deadline = time.monotonic() + 240
    while server.process.poll() is None and time.monotonic() < deadline:
        with suppress(ConnectionError):
            if server.call("GET", "/_cluster/health").get("status") == "green":
                return
        time.sleep(0.2)
    raise RuntimeError(f"OpenSearch did not start:\n{log.read_text()[-3000:]}")
