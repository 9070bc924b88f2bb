"""The command line. A folder holds one audience's commands, and its docstring is their heading in `--help`.

Each module in a folder offers a Typer named `commands`, and imports lazily so that `--help` is instant.
"""

import atexit
import gc
import importlib
import pkgutil
import sys
from itertools import groupby
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from readnext import __version__
from readnext.cli.output import escape_output
from readnext.errors import UserError

_AUDIENCES = "start", "sites", "operators", "analysts", "researchers", "readers"


class _GroupedHelp(TyperGroup):
    """Typer groups commands only through rich, which is slow to import."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        commands: dict[str, Any] = dict(self.commands)
        width = max(map(len, commands))
        for heading, names in groupby(commands, lambda name: commands[name].rich_help_panel):
            with formatter.section(heading):
                # The first sentence, wrapped and not cut short.
                formatter.write_dl([(n.ljust(width), commands[n].get_short_help_str(200)) for n in names])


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
        cls=_GroupedHelp,
        callback=_options,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,  # they print local variables, secrets among them
        rich_markup_mode=None,
    )
    for audience in _AUDIENCES:
        package = importlib.import_module(f"{__name__}.{audience}")
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            commands = importlib.import_module(module.name).commands
            for each in (*commands.registered_commands, *commands.registered_groups):
                each.rich_help_panel = (package.__doc__ or audience).rstrip(".")
            app.add_typer(commands)
    return app


def main() -> None:
    # Imports make no garbage, and a page of messages is freed without the collector's help.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)  # or taking the modules apart is a third of a short command's time
    escape_output()
    try:
        build()(prog_name="readnext")
    except (UserError, OSError) as error:
        sys.exit(f"readnext: {error}")
