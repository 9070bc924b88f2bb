"""The files that a user names, gzipped or not, and the lines in them that cannot be read."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from readnext.errors import UserError

OnBadLine = Callable[[UserError], None]
OnProgress = Callable[[float], None]
"""Told the share that is done, from 0 to 1."""


def refuse(error: UserError) -> None:
    raise error


class BadLines:
    """Counts the lines that were skipped, and reports the first few."""

    def __init__(self, report: Callable[[str], None], most: int = 10) -> None:
        self.count, self._report, self._most = 0, report, most

    def __call__(self, error: UserError) -> None:
        self.count += 1
        if self.count <= self._most:
            self._report(f"Skipped {error}")


def files_in(paths: Iterable[Path]) -> list[Path]:
    """The files named, and the data files of the folders named."""
    files: list[Path] = []
    for path in paths:
        if not path.exists():
            raise UserError(f"{path}: no such file or folder")
        files += _files_of(path) if path.is_dir() else [path]
    return files


def _files_of(folder: Path) -> list[Path]:
    """Spark and its kin leave a `_SUCCESS` file, and put Parquet files in folders such as `day=1`."""
    return sorted(filter(Path.is_file, [*folder.glob("[!._]*"), *folder.glob("*=*/**/[!._]*.parquet")]))


@contextmanager
def decompressing(path: Path) -> Iterator[IO[bytes]]:
    with path.open("rb") as file, decompressed(file) as content:
        yield content


@contextmanager
def decompressed(file: io.BufferedReader) -> Iterator[IO[bytes]]:
    try:
        yield io.BufferedReader(gzip.GzipFile(fileobj=file)) if file.peek(2)[:2] == b"\x1f\x8b" else file
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise UserError(f"{file.name} is damaged: {error}") from None


def first_bytes(path: Path) -> bytes:
    """Enough of a file's content to tell its format."""
    with decompressing(path) as file:
        return file.read(1 << 16)
