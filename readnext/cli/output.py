"""What commands put out: tables, remarks, progress bars and files."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from pathlib import Path
from typing import IO, Any, TextIO, cast

from readnext.errors import UserError
from readnext.feed.files import OnProgress, files_in
from readnext.feed.markup import escape_controls, printable

_MOST_ROWS_FOLDED = 200  # fitting a row to a terminal takes about a millisecond


class _Escaping:
    """A text stream through which nobody's text can steer a terminal."""

    def __init__(self, stream: TextIO) -> None:
        self.unescaped = stream

    def write(self, text: str) -> int:
        self.unescaped.write(escape_controls(text))
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.unescaped, name)


def escape_output() -> None:
    """Covers all that is printed from now on, errors and logs included."""
    sys.stdout, sys.stderr = (
        stream and cast(TextIO, _Escaping(stream)) for stream in (sys.stdout, sys.stderr)
    )


def _unescaped(stream: TextIO) -> TextIO:
    """For our own colours and cursor movements."""
    return getattr(stream, "unescaped", stream)


def write_bytes(data: bytes) -> None:
    """A file or pipe gets them exactly."""
    if sys.stdout.isatty():
        sys.stdout.write(data.decode(errors="replace"))
    else:
        sys.stdout.buffer.write(data)


def print_json(value: object) -> None:
    import msgspec

    print(msgspec.json.encode(value).decode())


def remark(text: str) -> None:
    """On standard error, so that it stays out of a redirected result."""
    print(printable(text), file=sys.stderr)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Cells may hold a feed's text, so neither markup nor control characters in them take effect."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    headings, *cells = ([printable(str(cell)) for cell in row] for row in (headings, *rows))
    console = Console(file=_unescaped(sys.stdout), markup=False, emoji=False, highlight=False)
    if not console.is_terminal or len(cells) > _MOST_ROWS_FOLDED:
        print(*_aligned(headings, cells), "", sep="\n")
        return
    table = Table(*headings, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in table.columns:
        column.overflow = "fold"  # an id that is cut short cannot be copied
    for row in cells:
        table.add_row(*row)
    console.print(table, "")


def _aligned(headings: Sequence[str], rows: list[list[str]]) -> list[str]:
    from rich.cells import cell_len, set_cell_size

    widths = [max(map(cell_len, column)) for column in zip_longest(headings, *rows, fillvalue="")]
    first, *others = ("   ".join(map(set_cell_size, row, widths)) for row in (headings, *rows))
    return [first, "─" * cell_len(first), *others]


@contextmanager
def progress_bar(label: str) -> Iterator[OnProgress]:
    """On standard error, if that is a terminal."""
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    console = Console(file=_unescaped(sys.stderr))
    with Progress(
        console=console, transient=True, disable=not console.is_terminal, refresh_per_second=4
    ) as progress:
        if console.is_terminal:  # until it ends, the bar has put streams of its own in place of ours
            escape_output()
        task = progress.add_task(escape(printable(label)), total=None)
        yield lambda done: progress.update(task, completed=done, total=1)


@contextmanager
def writing(path: Path, inputs: Sequence[Path]) -> Iterator[IO[bytes]]:
    """Opens early, so that a bad path costs no work, and replaces the old file only on success."""
    if path.resolve() in map(Path.resolve, files_in(inputs)):
        raise UserError(f"will not write over {path}, which this command also uses")
    if path.is_symlink() or (path.exists() and not path.is_file()):  # such as /dev/stdout
        with path.open("wb") as file:
            yield file
        return
    if not path.parent.is_dir():
        raise UserError(f"cannot write {path}: there is no folder {path.parent}")
    draft = path.with_name(f".{path.name}.part")
    try:
        with draft.open("wb") as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
