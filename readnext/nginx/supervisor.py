"""Runs NGINX, and reloads it when gateways come and go."""

import os
import re
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from threading import Event, Thread
from typing import IO

import msgspec

from readnext import process
from readnext.errors import UserError
from readnext.nginx import config
from readnext.settings import Settings
from readnext.storage.connect import OUTAGES, open_redis
from readnext.storage.redis.service_registry import ServiceInstance, ServiceRegistry

# NGINX ends an error message with the request's URL, which holds the feed's secret, or a near miss of it.
_REQUEST_DETAILS = re.compile(r", client: .*")
_STARTUP_SECONDS = 1
_decode_members = msgspec.json.Decoder(list[ServiceInstance]).decode


def run(settings: Settings, program: Path) -> None:
    stopping = process.begin("nginx")
    supervisor = _NginxSupervisor(settings, program)
    with suppress(*OUTAGES):
        supervisor.watch()
    watcher = Thread(target=process.repeat, args=("the service registry", supervisor.watch, 0.5, stopping))
    watcher.start()
    try:
        while not stopping.is_set():
            supervisor.serve(stopping)
    finally:
        stopping.set()
        watcher.join()
        supervisor.close()


class _NginxSupervisor:
    def __init__(self, settings: Settings, program: Path) -> None:
        self._settings, self._program = settings, program
        self._folder = process.private_folder(config.folder(settings))
        self._redis = open_redis(settings.redis)
        self._registry, self._instance = ServiceRegistry(self._redis), ServiceInstance("nginx", [])
        self._members: list[ServiceInstance] = []
        with suppress(OSError, msgspec.DecodeError):  # without Redis, those last known are the best guess
            self._members = _decode_members((self._folder / "members.json").read_bytes())

    def watch(self) -> None:
        live, silent = self._registry.live_and_silent()
        # With no gateway registered, it is more likely Redis that has just come back.
        if any(member.role == "gateway" for member in live):
            members = [ServiceInstance(m.role, m.duties, m.address, "", 0) for m in live if m.address]
            # Such a gateway comes back at the same address, and may be needed before the next reload.
            returning = (m for m in silent if m.role == "gateway" and m.address.startswith("unix:"))
            self._members = members + [ServiceInstance(m.role, [], m.address, "", 0) for m in returning]
        self._registry.beat(self._instance)

    def serve(self, stopping: Event) -> None:
        """Runs NGINX until it is killed, or we are told to stop."""
        file, began = self._folder / "nginx.conf", time.monotonic()
        self._write(written := self._members)
        command: list[str | Path] = [self._program, "-p", self._folder, "-c", file, "-e", "stderr"]
        nginx = process.spawn(command, stderr=subprocess.PIPE)
        Thread(target=_relay_log, args=(nginx.stderr,), daemon=True).start()
        try:
            while not stopping.wait(0.03):
                if (status := nginx.poll()) is not None:
                    if status >= 0:
                        raise UserError(f"NGINX ended with status {status}")
                    process.log.warning("NGINX was killed: restarting it")
                    return
                if self._members != written and time.monotonic() - began > _STARTUP_SECONDS:
                    with suppress(OSError):  # on a full disk, the old pools serve on
                        self._write(members := self._members)
                        nginx.send_signal(signal.SIGHUP)
                        written = members
            nginx.send_signal(signal.SIGQUIT)
            nginx.wait()
        finally:
            with suppress(ProcessLookupError):  # a killed master leaves its workers holding the port
                os.killpg(nginx.pid, signal.SIGKILL)
                time.sleep(0.01)

    def close(self) -> None:
        with self._redis, suppress(*OUTAGES):
            self._registry.leave(self._instance)

    def _write(self, members: list[ServiceInstance]) -> None:
        texts = {
            "nginx.conf": config.render(self._settings, members, self._program).encode(),
            "members.json": msgspec.json.encode(members),
        }
        for name, text in texts.items():
            (self._folder / "next").write_bytes(text)
            (self._folder / "next").replace(self._folder / name)


def _relay_log(lines: IO[bytes]) -> None:
    last = ""
    for line in lines:
        message = re.sub(r"^.*?\] \d+#\d+: (\*\d+ )?", "", line.decode(errors="replace").rstrip())
        if (message := _REQUEST_DETAILS.sub("", message)) != last:  # an outage repeats one for every request
            process.log.warning("%s", last := message)
