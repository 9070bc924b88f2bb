"""The processes that make up a local system, and keeping them alive."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event
from typing import Self

from readnext import process
from readnext.errors import UserError
from readnext.storage.connect import OUTAGES

BACKGROUND = 8
"""The niceness of a process that no reply waits for: a sixth of the usual share of a busy CPU."""

_STOP_SECONDS = 60
_STARTUP_TRIES = 5


@dataclass
class ChildProcess:
    name: str
    command: Sequence[str | Path]
    log: Path | None = None
    """Where its output goes, if not to ours."""
    env: Mapping[str, str] | None = None
    niceness: int = 0
    before_stop: Callable[[], None] = lambda: None
    popen: "subprocess.Popen[bytes]" = field(init=False)
    started_at: float = 0
    quick_deaths: int = 0

    def start(self) -> None:
        self.started_at = time.monotonic()
        command = ["nice", "-n", str(self.niceness), *self.command] if self.niceness else self.command
        with self.log.open("ab") if self.log else nullcontext() as log:
            # Linux may share the CPU by session: in one, they would together get what one busy program gets.
            self.popen = process.spawn(command, stdout=log, stderr=log, env=self.env, start_new_session=True)
        if self.niceness:
            _renice_session(self.popen.pid, self.niceness)

    def restart_if_dead(self) -> None:
        """At once the first time; one that keeps dying waits longer each time."""
        age = time.monotonic() - self.started_at
        if self.popen.poll() is not None and age > min(self.quick_deaths / 2, 5):
            process.log.warning("%s ended with status %d: restarting it", self.name, self.popen.returncode)
            self.quick_deaths = self.quick_deaths + 1 if age < 10 else 0
            self.start()

    def kill(self) -> None:
        self.popen.kill()
        self.popen.wait()

    def await_end(self) -> None:
        try:
            self.popen.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            with suppress(ProcessLookupError):
                os.killpg(self.popen.pid, signal.SIGKILL)
            self.popen.wait()


def _renice_session(pid: int, niceness: int) -> None:
    """See "The autogroup feature" in sched(7). Without it there is no such file, and `nice` is enough."""
    with suppress(OSError):
        for _ in range(20):
            try:
                Path(f"/proc/{pid}/autogroup").write_text(str(niceness))
                return
            except BlockingIOError:  # all but root may do it only ten times a second
                time.sleep(0.05)


class Supervisor:
    """Starts groups of processes, and stops them in the opposite order."""

    def __init__(self, stopping: Event) -> None:
        self.stopping = stopping
        self._groups: list[Sequence[ChildProcess]] = []

    def start(self, children: Sequence[ChildProcess]) -> None:
        self._groups.append(started := [])
        for child in children:
            child.start()
            started.append(child)

    def wait_until(self, is_ready: Callable[[], object], what: str, seconds: float = 300) -> None:
        give_up = time.monotonic() + seconds
        while not self.stopping.wait(0.03):
            try:
                if is_ready():
                    return
                reason = "still starting"
            except OUTAGES as error:
                reason = str(error)[:200]
            for child in self._children():
                if child.quick_deaths >= _STARTUP_TRIES:
                    raise UserError(f"{child.name} does not start: see {child.log or 'its messages above'}")
                child.restart_if_dead()
            if time.monotonic() > give_up:
                raise UserError(f"{what} did not answer: {reason}")
        raise SystemExit(0)

    def keep_alive(self) -> None:
        while not self.stopping.wait(0.1):
            self.restart_dead()

    def restart_dead(self) -> None:
        for child in self._children():
            child.restart_if_dead()

    def _children(self) -> list[ChildProcess]:
        return [child for group in self._groups for child in group]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self, keep: int = 0) -> None:
        """Stops all but the first `keep` groups."""
        while len(self._groups) > keep:
            group = self._groups.pop()
            for child in group:
                child.popen.send_signal(signal.SIGCONT)
                child.before_stop()
                child.popen.terminate()
            for child in group:
                child.await_end()
