"""A system spread over hosts, started by the same commands that a deployment uses."""

import os
import socket
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from secrets import token_hex
from typing import Self

import orjson

from readnext import process, settings
from readnext.lab.load.connection import Connection
from readnext.lab.system import free_port
from readnext.lab.waiting import until
from readnext.local.supervisor import ChildProcess
from readnext.storage.stores import Stores


class Deployment:
    def __init__(self, folder: Path, **values: object) -> None:
        """`values` are its settings. The caller's own variables are left out: they might name real stores."""
        self.folder, self.children = folder, dict[str, ChildProcess]()
        self._values = {"feed_secret": token_hex(12), "dashboard_login": f"drill:{token_hex(12)}"} | values
        self._env = {key: value for key, value in os.environ.items() if key not in settings.VARIABLES}
        self._env |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        self.configure()
        self.stores = Stores(self.settings.redis, self.settings.mongodb)
        self._stack = ExitStack()
        self._stack.enter_context(self.stores)
        self.ports: list[int] = []

    def configure(self, **values: object) -> None:
        self._values |= values
        lines = (f"{key} = {orjson.dumps(value).decode()}\n" for key, value in self._values.items())
        (file := self.folder / settings.FILE_NAME).write_text("".join(lines))
        self.settings = settings.Settings(**settings.read_file(file), dir=self.folder)

    def start(
        self, name: str, *arguments: str, on: Sequence[str] = (), folder: Path | None = None
    ) -> ChildProcess:
        """`on` is a host's prefix."""
        where = [
            "--config",
            str(self.folder / settings.FILE_NAME),
            "--dir",
            str(folder or self.folder / name),
        ]
        command = [*on, *process.COMMAND, *arguments, *where]
        child = self.children[name] = ChildProcess(name, command, self.folder / f"{name}.log", self._env)
        child.start()
        self._stack.callback(child.kill)
        return child

    def start_nginx(self, name: str) -> None:
        self.ports.append(free_port())
        self.start(name, "nginx", f"--port={self.ports[-1]}")

    def await_processes(self) -> None:
        """Until each living process is in the service registry, and each NGINX knows each gateway."""

        def is_ready() -> bool:
            members = self.stores.registry.members()
            living = {name: child for name, child in self.children.items() if child.popen.poll() is None}
            gateways = [member.address for member in members if member.role == "gateway"]
            files = [
                self.folder / name / "nginx" / "nginx.conf" for name in living if name.startswith("nginx")
            ]
            return {child.popen.pid for child in living.values()} <= {m.pid for m in members} and all(
                address in file.read_text() for file in files for address in gateways
            )

        until(is_ready, "the processes to join")
        for port in self.ports:
            until(lambda port=port: socket.create_connection(("127.0.0.1", port)).close() or 1, "NGINX")  # type: ignore[misc,func-returns-value]

    def log(self) -> str:
        """Of all its processes, one after another."""
        return "".join(child.log.read_text() for child in self.children.values() if child.log)

    @property
    def feed_url(self) -> str:
        return f"http://127.0.0.1:{self.ports[0]}/orp/{self.settings.feed_secret}"

    def connect(self, url: str) -> Connection:
        return _Balanced(url, self.ports)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()


class _Balanced(Connection):
    """Like a load balancer, it tries the next NGINX if one refuses it, and never sends a message twice."""

    def __init__(self, url: str, ports: list[int]) -> None:
        super().__init__(url)
        self._ports = ports

    def _connect(self) -> socket.socket:
        for self._port in self._ports[:-1]:  # noqa: B020
            with suppress(ConnectionError):
                return super()._connect()
        self._port = self._ports[-1]
        return super()._connect()
