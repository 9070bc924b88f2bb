"""Deliveries on their way to Redis, in files that outlive the process.

Each file is a run of deliveries, each after its length. Whoever writes or drains a file holds its lock,
so the files of a dead gateway are drained by any other that shares the folder.
"""

import fcntl
import os
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from io import FileIO
from pathlib import Path

from readnext.storage.streams import Delivery, decode_delivery, encode

_SUFFIX = ".spool1"  # the digit is the format's version
_MAX_FILE_BYTES = 1024 * 1024


class Spool:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file: FileIO | None = None
        self._size = 0

    def add(self, deliveries: Iterable[Delivery]) -> None:
        """Returns once the operating system has them; raises OSError if it would not take them."""
        data = b"".join([len(packed).to_bytes(4) + packed for packed in map(encode, deliveries)])
        file = self._file = self._file or self._create()
        self._size += len(data)
        try:
            if file.write(data) != len(data):
                raise OSError("the spool's disk is full")
        except OSError:
            self.seal()  # a torn record must be its file's last
            raise
        if self._size > _MAX_FILE_BYTES:
            self.seal()

    def seal(self) -> None:
        """Ends the current file, so that it can be drained."""
        if self._file:
            self._file.close()
        self._file, self._size = None, 0

    def files(self) -> list[Path]:
        return sorted(self._folder.glob(f"*{_SUFFIX}"))

    def take(self) -> Generator[list[Delivery], None, None]:
        """Each sealed file's deliveries, oldest first. A file is deleted when the next is asked for."""
        for path in self.files():
            with suppress(FileNotFoundError, BlockingIOError), path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                yield list(_records(file.read()))
                path.unlink()

    def _create(self) -> FileIO:
        while True:
            file = FileIO(self._folder / f"{time.time_ns()}-{os.getpid()}{_SUFFIX}", "x")
            fcntl.flock(file, fcntl.LOCK_EX)
            if os.fstat(file.fileno()).st_nlink:
                return file
            file.close()  # another gateway drained it, empty, before we held the lock


def _records(data: bytes) -> Iterator[Delivery]:
    start = 4
    while start < (end := start + int.from_bytes(data[start - 4 : start])) <= len(data):
        yield decode_delivery(data[start:end])
        start = end + 4
