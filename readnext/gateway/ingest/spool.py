"""Deliveries that the archive may not have yet, in files that outlive the process.

Each file is a run of deliveries, each after its length. A delivery's offset is its number in the receipt
that is named after the file. A writer holds its file's lock, so a dead gateway's files are free to be read.
"""

import fcntl
import os
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from io import FileIO
from math import inf
from pathlib import Path
from secrets import token_hex

from msgspec import structs

from readnext.feed.messages import Article
from readnext.process import log, sync_to_disk
from readnext.settings import DAMAGED_SPOOLS
from readnext.storage.formats import refuse_newer
from readnext.storage.redis import keys
from readnext.storage.redis.streams import UNREADABLE, Delivery, decode_delivery, encode
from readnext.storage.redis.streams.appending import Append

FORMAT = 1
ARTICLES = "spool-articles"
"""The folder of articles, which are synced as they are written."""
FOLDERS = ARTICLES, "spool"
_SUFFIX = f".spool{FORMAT}"
_WRITER = token_hex(4)  # not the process id, which containers that share a folder all have the same
_MAX_DAMAGED = 20
_FIRST_BYTE = 0x90 + len(Delivery.__struct_fields__)  # the first byte of a MessagePack array that long
_MAX_FILE_BYTES = 1024 * 1024
_SEAL_SECONDS, _SEAL_OVERDUE_SECONDS = 0.2, 5  # an outage must not make many files
_FEW_FILES = 8
_SYNC_SECONDS = 1
_OVERDUE_SECONDS = 3

Contents = dict[int, list[int]]
"""By partition, the numbers of a file's deliveries."""


class Spool:
    def __init__(self, folder: Path) -> None:
        self.sealed: deque[tuple[Path, Contents]] = deque(maxlen=1000)
        """What was written to the latest files, which spares their reader the decoding."""
        self.folder = folder
        self._damaged_folder = folder.with_name(DAMAGED_SPOOLS)
        self._damaged: set[Path] = set()
        self._file: FileIO | None = None
        self._name, self._size, self._created_at = "", 0, 0.0
        self._contents: Contents = defaultdict(list)
        self._is_behind = False
        self._synced = Path()
        self._sync_at = 0.0

    def add(self, deliveries: Iterable[Delivery]) -> list[Append]:
        self.write(appends := [Append(each, encode(each)) for each in deliveries])
        return appends

    def write(self, appends: Sequence[Append]) -> None:
        """Gives each its receipt and number. Raises OSError unless the operating system takes them all."""
        if self._size > _MAX_FILE_BYTES:
            self.seal()
        file = self._file = self._file or self._create()
        parts, name, end = list[bytes](), self._name, self._size
        for each in appends:
            each.receipt, each.number, data = name, end, each.data
            if type(message := each.delivery.message) is Article:  # a later update may overtake this copy
                message = structs.replace(message, is_direct=False)
                data = encode(structs.replace(each.delivery, message=message))
            parts += len(data).to_bytes(4), data
            end += 4 + len(data)
        try:
            if file.write(b"".join(parts)) != end - self._size:
                raise OSError("the disk is full")
        except OSError:
            file.truncate(file.seek(self._size))  # none of them is acknowledged, so none may be appended
            raise
        self._size = end
        for each in appends:
            self._contents[keys.partition_of(each.delivery.message.publisher)].append(each.number)

    def add_synced(self, deliveries: Sequence[Delivery]) -> tuple[list[Append], int]:
        """Returns once the disk has them. The file stays locked until the descriptor returned is closed."""
        appends = self.add(deliveries)
        assert self._file
        try:
            os.fsync(self._file.fileno())
            if not appends[0].number:
                sync_to_disk(self.folder)
                sync_to_disk(self.folder.parent)  # which may have only just got that folder
            return appends, os.dup(self._file.fileno())
        except OSError:
            with suppress(OSError):
                self._file.truncate(appends[0].number)
            self.seal()  # after a failed sync, a later one may succeed without having written anything
            raise

    def seal(self) -> None:
        """Ends the current file, so that it can be deleted once it is archived."""
        if self._file:
            self.sealed.append((self.folder / f"{self._name}{_SUFFIX}", dict(self._contents)))
            self._file.close()
        self._file, self._size, self._contents = None, 0, defaultdict(list)

    def seal_if_due(self) -> None:
        seconds = _SEAL_OVERDUE_SECONDS if self._is_behind else _SEAL_SECONDS
        if time.monotonic() - self._created_at >= seconds:
            self.seal()

    def sync_overdue(self, paths: Sequence[Path]) -> None:
        """Most files are deleted before they reach the disk. The others must survive a power cut."""
        own = list(filter(is_own_file, paths))
        waited = age_of(own[0]) if own else 0
        self._is_behind = waited > _OVERDUE_SECONDS and len(own) > _FEW_FILES
        if waited > _SYNC_SECONDS and time.monotonic() >= self._sync_at:
            self._sync_at = time.monotonic() + _SYNC_SECONDS
            for path in (*(path for path in own if path >= self._synced), self.folder):
                with suppress(OSError):
                    sync_to_disk(path)
            self._synced = own[-1]  # which may still grow

    def sync(self, path: Path) -> None:
        with suppress(OSError):
            sync_to_disk(path)
            sync_to_disk(self.folder)

    def files(self) -> list[Path]:
        return sorted(self.folder.glob(f"*{_SUFFIX}"))

    def overdue(self) -> list[Path]:
        """The files that would have gone by now if all were well."""
        return [path for path in self.files() if age_of(path) > _OVERDUE_SECONDS]

    def has_own_files(self) -> bool:
        return any(map(is_own_file, self.files()))

    def damaged(self) -> list[Path]:
        """The latest files that could not be read whole. What could be read has been drained."""
        return sorted(self._damaged_folder.glob("*"))

    def size(self, paths: Iterable[Path] | None = None) -> int:
        size = 0
        for path in self.files() if paths is None else paths:
            with suppress(FileNotFoundError):
                size += path.stat().st_size
        return size

    def check_format(self) -> None:
        for path in self.folder.glob("*.spool*"):
            if (version := path.suffix.removeprefix(".spool")).isdecimal():
                refuse_newer(str(path), int(version), FORMAT)

    def read(self, path: Path) -> list[Append] | None:
        """None if the file has gone, or is not sealed."""
        with suppress(FileNotFoundError, BlockingIOError), path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            if not (data := file.read()):
                path.unlink()  # under the lock, since its writer may be about to take that
                return None
            appends, is_whole = _records(data, path.stem)
            if not is_whole:
                self._damaged.add(path)
            return appends
        return None

    def remove(self, path: Path) -> None:
        if path in self._damaged:
            self._damaged.remove(path)
            self._quarantine(path)
        path.unlink(missing_ok=True)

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
            # Receipts are shared between hosts, so the name must be unique among them.
            self._name, self._created_at = f"{time.time_ns()}-{token_hex(4)}-{_WRITER}", time.monotonic()
            file = FileIO(self.folder / f"{self._name}{_SUFFIX}", "x")
            fcntl.flock(file, fcntl.LOCK_EX)
            if os.fstat(file.fileno()).st_nlink:
                return file
            file.close()  # another gateway deleted it, empty, before we held the lock


def is_own_file(path: Path) -> bool:
    return path.stem.endswith(f"-{_WRITER}")


def age_of(path: Path) -> float:
    """Seconds since the file was begun. One from before the clock was put back counts as old."""
    began = path.stem.partition("-")[0]
    return abs(time.time() - int(began) / 1e9) if began.isdecimal() else inf


def touch(path: Path) -> None:
    """Tells the other gateways that the file's writer is still looking after it."""
    with suppress(OSError):
        os.utime(path)


def idle_seconds(path: Path) -> float:
    """Since the file was written or touched."""
    try:
        return abs(time.time() - path.stat().st_mtime)
    except FileNotFoundError:
        return 0


def contents_of(appends: Iterable[Append]) -> Contents:
    contents: Contents = {}
    for each in appends:
        contents.setdefault(keys.partition_of(each.delivery.message.publisher), []).append(each.number)
    return contents


def _records(data: bytes, receipt: str) -> tuple[list[Append], bool]:
    """The deliveries, and whether they were all there was. After damage it seeks the next that decodes."""
    appends, at, is_whole = [], 0, True
    while at < len(data):
        end = at + 4 + int.from_bytes(data[at : at + 4])
        packed = data[at + 4 : end] if end <= len(data) else b""
        try:
            appends.append(Append(decode_delivery(packed), packed, receipt, at))
            at = end
        except UNREADABLE:
            is_whole = False
            if (at := data.find(_FIRST_BYTE, at + 5) - 4) < 0:
                break
    return appends, is_whole
