"""The command line. Each module here offers a Typer named `commands`, and imports lazily."""

import gc
import importlib
import pkgutil
import sys

import typer

from readnext.errors import UserError


def build() -> typer.Typer:
    app = typer.Typer(
        help="A real-time news recommender and living lab.",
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
    try:
        build()(prog_name="readnext")
    except (UserError, OSError) as error:
        sys.exit(f"readnext: {error}")
