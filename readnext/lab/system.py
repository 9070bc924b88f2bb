"""A whole system started with `readnext up`, for benchmarks and tests to drive from outside."""

import http.client
import os
import socket
import subprocess
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from secrets import choice
from typing import Self

import psutil

from readnext import process, settings
from readnext.errors import UserError
from readnext.gateway.ingest.spool import FOLDERS
from readnext.storage.redis import keys
from readnext.storage.stores import Stores

_PORTS = range(10_000, 32_768)
_given: set[int] = set()


def free_port() -> int:
    """Below those that the kernel gives to outgoing connections, which could take it before it is used."""
    while True:
        if (port := choice(_PORTS)) not in _given:
            _given.add(port)
            with suppress(OSError), socket.create_server(("127.0.0.1", port)):
                return port


def cpu_seconds(processes: Iterable[psutil.Process]) -> float:
    return sum(times.user + times.system for times in map(psutil.Process.cpu_times, processes))


def _offsets_at(address: str) -> list[bytes] | None:
    """None if the gateway there cannot tell yet."""
    is_unix, (host, _, port) = address.startswith("unix:"), address.rpartition(":")
    with suppress(OSError), socket.socket(socket.AF_UNIX if is_unix else socket.AF_INET) as gateway:
        gateway.settimeout(5)
        gateway.connect(address.removeprefix("unix:") if is_unix else (host, int(port)))
        gateway.sendall(b"GET /offsets HTTP/1.1\r\nHost: localhost\r\n\r\n")
        with http.client.HTTPResponse(gateway) as response:
            response.begin()
            return response.read().rstrip(b"\n").split(b" ") if response.status == 200 else None
    return None


class System:
    def __init__(
        self, folder: Path, toml: str = "", command: str = "up", env: Mapping[str, str] | None = None
    ) -> None:
        """Only `toml` and `env` set it up: the caller's own variables might name stores that are in use."""
        self.folder, self.port = folder.resolve(), free_port()
        self.log = self.folder / "up.log"
        self.env = {k: v for k, v in os.environ.items() if k not in settings.VARIABLES} | dict(env or {})
        self._command = command
        self.folder.mkdir(parents=True, exist_ok=True)
        self.configure(toml)

    def configure(self, toml: str) -> None:
        file = self.folder / settings.FILE_NAME
        file.write_text(f"port = {self.port}\n{toml}")
        self.settings = settings.Settings(**settings.read_file(file), dir=self.folder)
        self.url, self.feed_url = self.settings.url, self.settings.feed_url

    def start(self) -> None:
        with self.log.open("wb") as log:
            command = [*process.COMMAND, self._command, "--dir", str(self.folder)]
            self.process = process.spawn(
                command, stdout=log, stderr=log, env=self.env, start_new_session=True
            )
        try:
            while "readnext is ready" not in self.log.read_text():
                if self.process.poll() is not None:
                    raise UserError(f"the system did not start: {self.log.read_text().strip()}")
                time.sleep(0.02)
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait()

    def stores(self) -> Stores:
        return Stores(self.settings.redis, self.settings.mongodb)

    def gateways_are_current(self, stores: Stores) -> bool:
        """Whether every gateway has applied all that is published. After a wipe, each must register again."""
        latest = [stores.redis.hget(names.marks, "changed") for names in keys.OF]
        applied = [_offsets_at(each.address) for each in stores.registry.members() if each.role == "gateway"]
        return len(applied) >= self.settings.gateways and all(
            own and all(id in (None, at) for id, at in zip(latest, own, strict=True)) for own in applied
        )

    def spool_files(self) -> list[Path]:
        """What a gateway would append again if Redis were wiped now."""
        return [file for name in FOLDERS for file in self.folder.glob(f"{name}/*")]

    def command(self, *arguments: str) -> "subprocess.CompletedProcess[str]":
        return subprocess.run([*process.COMMAND, *arguments], capture_output=True, text=True, env=self.env)

    def run(self, *arguments: str) -> "subprocess.CompletedProcess[str]":
        """Runs a readnext command on this system's folder."""
        return self.command(*arguments, "--dir", str(self.folder))

    def processes(self) -> dict[str, list[psutil.Process]]:
        """The processes by name: up, nginx, gateway, redis, mongodb, `worker models` and so on."""
        up = psutil.Process(self.process.pid)
        processes = {"up": [up]}
        for child in up.children():
            with suppress(psutil.NoSuchProcess):
                words = child.cmdline()[len(process.COMMAND) :]
                name = {"redis-server": "redis", "mongod": "mongodb"}.get(child.name())
                name = name or " ".join(word for word in words if word.isalpha())
                processes.setdefault(name, []).extend([child, *child.children(recursive=True)])
        return processes

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
