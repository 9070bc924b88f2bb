"""Runs NGINX, and reloads it when gateways come and go."""

import os
import re
import signal
import subprocess
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import IO

from readnext import process
from readnext.errors import UserError
from readnext.nginx import config
from readnext.settings import Settings
from readnext.storage.connect import OUTAGES, open_redis
from readnext.storage.roster import Member, Roster

# NGINX ends an error message with the request's URL, which holds the feed's secret, or a near miss of it.
_REQUEST_DETAILS = re.compile(r", client: .*")


def run(settings: Settings, program: Path) -> None:
    stopping = process.begin("nginx")
    folder = process.private_folder(config.folder(settings))
    file = folder / "nginx.conf"
    with open_redis(settings.redis) as redis:
        roster = Roster(redis)
        members: list[Member] = []
        with suppress(*OUTAGES):
            members = roster.members()
        if members or not file.exists():  # without Redis, the gateways last known are the best guess
            file.write_text(config.render(settings, members))
        nginx = process.spawn([program, "-p", folder, "-c", file, "-e", "stderr"], stderr=subprocess.PIPE)
        Thread(target=_relay_log, args=(nginx.stderr,), daemon=True).start()
        try:
            while not stopping.wait(0.5):
                if nginx.poll() is not None:
                    raise UserError(f"NGINX ended with status {nginx.returncode}")
                with suppress(*OUTAGES):
                    found = roster.members()
                    # With no gateway on the roster, it is more likely Redis that has just come back.
                    if _layout(found) != _layout(members) and any(m.role == "gateway" for m in found):
                        file.write_text(config.render(settings, members := found))
                        nginx.send_signal(signal.SIGHUP)
            nginx.send_signal(signal.SIGQUIT)
            nginx.wait()
        finally:
            with suppress(ProcessLookupError):  # a killed master leaves its workers holding the port
                os.killpg(nginx.pid, signal.SIGKILL)


def _layout(members: list[Member]) -> list[tuple[str, list[str]]]:
    return [(member.address, member.duties) for member in members if member.address]


def _relay_log(lines: IO[bytes]) -> None:
    last = ""
    for line in lines:
        message = re.sub(r"^.*?\] \d+#\d+: (\*\d+ )?", "", line.decode(errors="replace").rstrip())
        if (message := _REQUEST_DETAILS.sub("", message)) != last:  # an outage repeats one for every request
            process.log.warning("%s", last := message)
