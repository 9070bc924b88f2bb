from pathlib import Path
from typing import Annotated

import typer

from readnext.cli.options import Config, Dir, Gateways, Port, load_settings

commands = typer.Typer()


@commands.command()
def up(folder: Dir = None, config: Config = None, port: Port = None, gateways: Gateways = None) -> None:
    """Run the whole system, until Ctrl-C."""
    from readnext.local import up

    up.run(load_settings(folder, config, port=port, gateways=gateways), config)


@commands.command()
def demo(
    folder: Annotated[
        Path | None, typer.Option("--dir", help="The data folder. [default: readnext-demo]")
    ] = None,
    config: Config = None,
    port: Port = None,
    gateways: Gateways = None,
    rate: Annotated[float, typer.Option(min=0.1, max=1000, help="Simulated page views a second.")] = 50,
) -> None:
    """Run the whole system with a simulated news site whose readers click."""
    from threading import Thread

    from readnext.lab.demo import demo_site
    from readnext.lab.demo.demo_traffic import (
        PUBLISHER,
        simulate,
        start_experiment,
        withdraw_earlier_articles,
    )
    from readnext.local import up
    from readnext.local.supervisor import Supervisor

    # Simulated traffic stays out of the folder that `up` uses by default.
    settings = load_settings(
        folder or (None if config else Path("readnext-demo")), config, port=port, gateways=gateways
    )

    def begin(supervisor: Supervisor) -> None:
        withdraw_earlier_articles(settings)
        start_experiment(settings)
        site = demo_site.serve(settings, PUBLISHER, supervisor.stopping)
        print(f"  News site: {site}  (your own clicks there reach the dashboard)", flush=True)
        print(f"Simulating publisher {PUBLISHER}, at {rate:g} page views a second.", flush=True)
        print(f"Other commands find it with --dir {settings.dir}", flush=True)
        arguments = settings.feed_url, rate, supervisor.stopping, ""  # its links are paths: the port varies
        Thread(target=simulate, args=arguments, daemon=True).start()

    up.run(settings, config, begin)
