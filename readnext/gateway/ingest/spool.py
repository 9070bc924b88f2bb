"""Deliveries on their way to Redis, in files that outlive the process.

Each file is a run of deliveries, each after its length. Whoever writes or drains a file holds its lock,
so the files of a dead gateway are drained by any other that shares the folder.
"""

import fcntl
import os
import time
from collections.abc import Generator, Iterable
from contextlib import suppress
from io import FileIO
from pathlib import Path

from msgspec import structs

from readnext.feed.messages import Article
from readnext.process import log
from readnext.settings import DAMAGED_SPOOLS
from readnext.storage.formats import refuse_newer
from readnext.storage.redis.streams import UNREADABLE, Delivery, decode_delivery, encode

FORMAT = 1
ARTICLES = "spool-articles"
"""The folder, beside the spool's, in which articles wait for the archive."""
_SUFFIX = f".spool{FORMAT}"
_MAX_DAMAGED = 20
_FIRST_BYTE = 0x90 + len(Delivery.__struct_fields__)  # the first byte of a MessagePack array that long
_MAX_FILE_BYTES = 1024 * 1024


class Spool:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._damaged_folder = folder.with_name(DAMAGED_SPOOLS)
        self._damaged: set[Path] = set()
        self._file: FileIO | None = None
        self._size = 0

    def add(self, deliveries: Iterable[Delivery]) -> None:
        """Returns once the operating system has them; raises OSError if it would not take them."""
        self._write(deliveries)
        if self._size > _MAX_FILE_BYTES:
            self.seal()

    def add_synced(self, deliveries: Iterable[Delivery]) -> int:
        """Returns once the disk has them. The file stays locked until the descriptor returned is closed."""
        start = self._size
        file = self._write(deliveries)
        try:
            os.fsync(file.fileno())
            if not start:
                _sync_folder(self._folder)
                _sync_folder(self._folder.parent)  # which may have only just got that folder
            lock = os.dup(file.fileno())
        except OSError:
            with suppress(OSError):
                file.truncate(start)
            self.seal()  # after a failed sync, a later one may succeed without having written anything
            raise
        if self._size > _MAX_FILE_BYTES:
            self.seal()
        return lock

    def seal(self) -> None:
        """Ends the current file, so that it can be drained."""
        if self._file:
            self._file.close()
        self._file, self._size = None, 0

    def files(self) -> list[Path]:
        return sorted(self._folder.glob(f"*{_SUFFIX}"))

    def has_own_files(self) -> bool:
        return any(map(is_own_file, self.files()))

    def damaged(self) -> list[Path]:
        """The latest files that could not be read whole. What could be read has been drained."""
        return sorted(self._damaged_folder.glob("*"))

    def size(self) -> int:
        size = 0
        for path in self.files():
            with suppress(FileNotFoundError):
                size += path.stat().st_size
        return size

    def check_format(self) -> None:
        for path in self._folder.glob("*.spool*"):
            if (version := path.suffix.removeprefix(".spool")).isdecimal():
                refuse_newer(str(path), int(version), FORMAT)

    def take(self) -> Generator[list[Delivery], None, None]:
        """Each sealed file's deliveries, oldest first. A file is deleted when the next is asked for."""
        for path in self.files():
            with suppress(FileNotFoundError, BlockingIOError), path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if not os.fstat(file.fileno()).st_nlink:  # another gateway has just drained it
                    continue
                deliveries, is_whole = _records(file.read())
                yield deliveries
                if not is_whole:
                    self._quarantine(path)
                path.unlink(missing_ok=True)

    def read(self, path: Path) -> list[Delivery] | None:
        """A sealed file's deliveries, or None. Unlike `take`, it leaves the file for others to read too."""
        with suppress(FileNotFoundError, BlockingIOError), path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            if not (data := file.read()):
                path.unlink()  # under the lock, since its writer may be about to take that
                return None
            deliveries, is_whole = _records(data)
            if not is_whole:
                self._damaged.add(path)
            return deliveries
        return None

    def remove(self, path: Path) -> None:
        """For a file that has been `read`."""
        if path in self._damaged:
            self._damaged.remove(path)
            self._quarantine(path)
        path.unlink(missing_ok=True)

    def _write(self, deliveries: Iterable[Delivery]) -> FileIO:
        data = b"".join([len(packed).to_bytes(4) + packed for packed in map(_pack, deliveries)])
        file = self._file = self._file or self._create()
        try:
            if file.write(data) != len(data):
                raise OSError("the spool's disk is full")
        except OSError:
            file.truncate(file.seek(self._size))  # none of them is acknowledged, so none may be drained
            raise
        self._size += len(data)
        return file

    def _quarantine(self, path: Path) -> None:
        folder = self._damaged_folder
        log.warning("%s is damaged: what could be read is drained, and the file is in %s", path, folder)
        with suppress(OSError):  # on a full disk it is better gone
            folder.mkdir(0o700, exist_ok=True)
            path.rename(folder / path.name)
            for old in self.damaged()[:-_MAX_DAMAGED]:
                old.unlink()

    def _create(self) -> FileIO:
        while True:
            file = FileIO(self._folder / f"{time.time_ns()}-{os.getpid()}{_SUFFIX}", "x")
            fcntl.flock(file, fcntl.LOCK_EX)
            if os.fstat(file.fileno()).st_nlink:
                return file
            file.close()  # another gateway drained it, empty, before we held the lock


def is_own_file(path: Path) -> bool:
    return path.stem.endswith(f"-{os.getpid()}")


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _pack(delivery: Delivery) -> bytes:
    if type(delivery.message) is Article:  # a later update may reach the stream before this copy
        delivery = structs.replace(delivery, message=structs.replace(delivery.message, is_direct=False))
    return encode(delivery)


def _records(data: bytes) -> tuple[list[Delivery], bool]:
    """The deliveries, and whether they were all there was. After damage it seeks the next that decodes."""
    deliveries, view, at, is_whole = [], memoryview(data), 0, True
    while at < len(data):
        end = at + 4 + int.from_bytes(view[at : at + 4])
        try:
            deliveries.append(decode_delivery(view[at + 4 : end] if end <= len(data) else b""))
            at = end
        except UNREADABLE:
            is_whole = False
            if (at := data.find(_FIRST_BYTE, at + 5) - 4) < 0:
                break
    return deliveries, is_whole
