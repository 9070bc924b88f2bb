"""The command line. Each module here offers a Typer named `commands`, and imports lazily."""

import gc
import importlib
import pkgutil
import sys
from typing import Annotated

import typer

from readnext import __version__
from readnext.cli.output import escape_output
from readnext.errors import UserError


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"readnext {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """A real-time news recommender and living lab."""


def build() -> typer.Typer:
    app = typer.Typer(
        callback=_options,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,  # they print local variables, secrets among them
        rich_markup_mode=None,
    )
    for module in pkgutil.iter_modules(__path__, f"{__name__}."):
        if commands := getattr(importlib.import_module(module.name), "commands", None):
            app.add_typer(commands)
    return app


def main() -> None:
    # Imports make no garbage, and a page of messages is freed without the collector's help.
    gc.set_threshold(50_000)
    escape_output()
    try:
        build()(prog_name="readnext")
    except (UserError, OSError) as error:
        sys.exit(f"readnext: {error}")
