"""The locks by which `up` and commands share a data folder's stores. The kernel frees a dead process's."""

import fcntl
from contextlib import nullcontext
from io import FileIO
from pathlib import Path

from readnext.local.supervisor import Supervisor


class FolderLock:
    def __init__(self, path: Path) -> None:
        self._path = path

    def share(self) -> FileIO:
        """Waits for it. Closing the file gives it up."""
        file = FileIO(self._path, "a")
        fcntl.flock(file, fcntl.LOCK_SH)
        return file

    def take(self, mode: int = fcntl.LOCK_EX) -> FileIO | None:
        """None if another has it."""
        file = FileIO(self._path, "a")
        try:
            fcntl.flock(file, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            return None
        return file

    def is_held(self, mode: int = fcntl.LOCK_EX) -> bool:
        """Whether taking it in that mode would fail."""
        if file := self.take(mode):
            file.close()
        return file is None

    def is_shared(self) -> bool:
        return self.is_held() and not self.is_held(fcntl.LOCK_SH)


class Locks:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.servers = FolderLock(folder / "lock")
        """Taken by whoever runs the servers."""
        self.users = FolderLock(folder / "users.lock")
        """Shared by the commands that use them, and taken by whoever stops them."""
        self.on_demand = FolderLock(folder / "on-demand.lock")
        """Shared while they run for commands alone, and not for `up`."""


def stop_when_unused(supervisor: Supervisor, users: FolderLock) -> None:
    """Or at once, if the supervisor is told to stop. A command that comes meanwhile waits for the end."""
    while not (unused := users.take()) and not supervisor.stopping.wait(0.05):
        supervisor.restart_dead()
    with unused or nullcontext():
        supervisor.stop()
