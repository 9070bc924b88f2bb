"""Options that many commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from readnext.settings import Settings

Dir = Annotated[
    Path | None,
    typer.Option("--dir", help="The data folder, which may hold a readnext.toml. [default: readnext-data]"),
]
Config = Annotated[Path | None, typer.Option("--config", help="A TOML file of settings.")]


def load_settings(folder: Path | None, config: Path | None, **overrides: Any) -> "Settings":
    from readnext import settings

    return settings.load(folder, config, **overrides)
