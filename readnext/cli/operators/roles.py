"""Commands that run one role of the system, for a deployment of your own."""

from pathlib import Path
from typing import Annotated

import typer

from readnext.cli.options import Config, Dir, Port, load_settings
from readnext.errors import unknown

commands = typer.Typer()

Listen = Annotated[str, typer.Option(help="HOST:PORT, where port 0 is any, or unix:PATH.")]


@commands.command()
def gateway(
    folder: Dir = None,
    config: Config = None,
    listen: Listen = "127.0.0.1:0",
    pool: Annotated[
        list[str] | None, typer.Option(help="requests, events or items; repeats. [default: all three]")
    ] = None,
) -> None:
    """Run one gateway. NGINX finds it by itself."""
    from readnext.gateway import main
    from readnext.nginx.config import POOLS

    for name in pool or ():
        if name not in POOLS:
            raise unknown("pool", name, POOLS)
    main.run(load_settings(folder, config), listen, pool or list(POOLS))


@commands.command()
def worker(
    duties: Annotated[
        list[str] | None, typer.Argument(help="What it is to do. [default: everything]")
    ] = None,
    folder: Dir = None,
    config: Config = None,
    pulse: Annotated[Path | None, typer.Option(help="A file to keep touching, for a liveness probe.")] = None,
) -> None:
    """Run one worker: archive, catalogue, models, statistics, or several. Workers share out the work."""
    from readnext.workers.main import Worker

    Worker(load_settings(folder, config), duties or [], pulse).run()


@commands.command()
def dashboard(folder: Dir = None, config: Config = None, listen: Listen = "127.0.0.1:0") -> None:
    """Run the dashboard and /metrics. NGINX finds it by itself."""
    from readnext.dashboard import main

    main.run(load_settings(folder, config), listen)


@commands.command()
def nginx(
    folder: Dir = None,
    config: Config = None,
    port: Port = None,
    only_print: Annotated[bool, typer.Option("--print", help="Print its configuration instead.")] = False,
) -> None:
    """Run NGINX, keeping its pools in step with the gateways."""
    from contextlib import suppress

    from readnext.local.programs import locate
    from readnext.nginx import config as template
    from readnext.nginx import supervisor
    from readnext.storage.connect import OUTAGES, open_redis
    from readnext.storage.redis.service_registry import ServiceRegistry

    settings = load_settings(folder, config, port=port)
    if not only_print:
        supervisor.run(settings, locate("nginx"))
        return
    members = []
    with suppress(*OUTAGES), open_redis(settings.redis) as redis:
        members = ServiceRegistry(redis).members()
    print(template.render(settings, members, locate("nginx")))
