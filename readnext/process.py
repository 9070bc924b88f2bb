"""What every long-running role shares: logging, stopping, retrying, and children that end with it."""

import ctypes
import logging
import os
import signal
import stat
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from threading import Event
from typing import Any

from readnext.errors import UserError
from readnext.storage.connect import OUTAGES

log = logging.getLogger("readnext")

COMMAND = (sys.executable, "-P", "-m", "readnext")
_PR_SET_PDEATHSIG = 1


def begin(role: str) -> Event:
    """Sets up a role's process, and returns the event that SIGTERM or Ctrl-C sets."""
    logging.basicConfig(format=f"%(asctime)s {role}: %(message)s", datefmt="%F %T")
    log.setLevel(logging.INFO)
    stopping = Event()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # respects nohup
            signal.signal(number, lambda *_: stopping.set())
    return stopping


def repeat(name: str, step: Callable[[], bool | None], pause: float, stopping: Event) -> None:
    """Runs `step` until told to stop, pausing unless it returns True. After a failure it tries again."""
    failures = 0
    while not stopping.is_set():
        try:
            has_more = step()
        except Exception as error:
            if not failures:
                log.warning("%s is waiting: %.200s", name, error, exc_info=not isinstance(error, OUTAGES))
            failures += 1
            stopping.wait(min(0.1 * failures, 1))
        else:
            if failures:
                log.info("%s has resumed", name)
            failures = 0
            if not has_more:
                stopping.wait(pause)


def spawn(command: Sequence[str | Path], **options: Any) -> "subprocess.Popen[bytes]":
    """Starts a child that Ctrl-C does not reach and that, on Linux, stops even if we are killed."""
    if sys.platform == "linux":
        prctl = ctypes.CDLL(None).prctl
        options["preexec_fn"] = lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
    group = None if options.get("start_new_session") else 0
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, process_group=group, **options)


def release_memory() -> None:
    """glibc keeps what is freed amid its heaps, such as a model's first lists once they are sent."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def sync_to_disk(path: Path) -> None:
    """A file's content, or a folder's names."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def private_folder(path: Path) -> Path:
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    found = path.lstat()
    if found.st_uid != os.geteuid() or not stat.S_ISDIR(found.st_mode):
        raise UserError(f"{path} must be a folder of your own")
    path.chmod(0o700)
    return path
