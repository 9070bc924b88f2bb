"""Options that many commands share."""

from contextlib import AbstractContextManager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from readnext.cli.output import remark
from readnext.durations import SECOND
from readnext.errors import UserError, unknown

if TYPE_CHECKING:
    from readnext.settings import Settings
    from readnext.storage.stores import Stores

Dir = Annotated[
    Path | None,
    typer.Option("--dir", help="The data folder, which may hold a readnext.toml. [default: readnext-data]"),
]
Config = Annotated[Path | None, typer.Option("--config", help="A TOML file of settings.")]
Port = Annotated[int | None, typer.Option(help="The port that NGINX listens on. [default: 8070]")]
Gateways = Annotated[int | None, typer.Option(help="How many gateways to run. [default: 2]")]
From = Annotated[str | None, typer.Option("--from", help="From this time on (ISO 8601; UTC by default).")]
Until = Annotated[str | None, typer.Option("--until", help="Up to, but not at, this time.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def option(names: str, metavar: str, help: str) -> Any:
    return typer.Option(*names.split(), metavar=metavar, help=help, show_default=False)


def load_settings(folder: Path | None, config: Path | None, **overrides: Any) -> "Settings":
    from readnext import settings

    return settings.load(folder, config, **overrides)


def open_stores(settings: "Settings", create: bool = False) -> AbstractContextManager["Stores"]:
    from readnext.local.stores import opened

    return opened(settings, create)


def new_or_old(settings: "Settings") -> "Settings":
    """Keys and history may come before the first start, but a mistaken --dir must not pass unnoticed."""
    if not settings.mongodb_url and not (settings.dir / "mongodb").exists():
        remark(f"Starting a new data folder in {settings.dir}")
    return settings


def check_known(stores: "Stores", publisher: str) -> None:
    """A mistyped id must not pass for a publisher with nothing to erase or export."""
    if publisher not in (known := {*stores.streams.clocks(), *stores.archive.messages.distinct("publisher")}):
        raise unknown("publisher", publisher, known - {""})


def read_span(start: str | None, end: str | None) -> tuple[int | None, int | None]:
    first, last = read_time(start), read_time(end)
    if last is not None and last <= (first or 0):
        raise UserError("--until must be later than --from")
    return first, last


def read_time(text: str | None) -> int | None:
    """An ISO 8601 date or time, in UTC unless it says otherwise."""
    if text is None:
        return None
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise UserError(f"{text!r} is not a time such as 2017-10-08T03:00:00Z") from None
    return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * SECOND)
