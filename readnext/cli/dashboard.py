"""The command that runs the dashboard."""

from typing import Annotated

import typer

from readnext.cli.options import Config, Dir, load_settings

commands = typer.Typer()


@commands.command()
def dashboard(
    folder: Dir = None,
    config: Config = None,
    listen: Annotated[
        str, typer.Option(help="HOST:PORT, where port 0 is any, or unix:PATH.")
    ] = "127.0.0.1:0",
) -> None:
    """Run the dashboard and /metrics. NGINX finds it by itself."""
    from readnext.dashboard import server

    server.run(load_settings(folder, config), listen)
