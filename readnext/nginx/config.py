"""Fills in the NGINX template."""

import os
import re
import resource
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from readnext.feed import form
from readnext.settings import Settings
from readnext.storage.roster import Member

POOLS = ("requests", "events", "items")

_ADDRESS = re.compile(r"[\w.:/\[\]~-]+")


def render(settings: Settings, members: Sequence[Member]) -> str:
    """Each pool is served by its own gateways and, should they all fail, by the others."""
    reachable = [member for member in members if _ADDRESS.fullmatch(member.address)]
    gateways = [member for member in reachable if member.role == "gateway"]
    everyone = [gateway.address for gateway in gateways]
    pools = {}
    for pool in POOLS:
        own = [gateway.address for gateway in gateways if pool in gateway.duties] or everyone
        pools[pool] = own, [address for address in everyone if address not in own]
    pools["dashboard"] = [member.address for member in reachable if member.role == "dashboard"], []
    templates = Environment(
        loader=PackageLoader(__package__, "."), trim_blocks=True, undefined=StrictUndefined
    )
    templates.filters["quoted"] = _quoted
    host = f"[{settings.address}]" if ":" in settings.address else settings.address
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    return templates.get_template("nginx.conf.j2").render(
        settings=settings,
        pools=pools,
        listen=f"{host}:{settings.port}",
        folder=folder(settings),
        is_root=os.geteuid() == 0,
        processes=max(1, (os.cpu_count() or 1) // 4),
        open_files=16384 if hard_limit == resource.RLIM_INFINITY else min(hard_limit, 16384),
        max_feed_bytes=form.MAX_BYTES,
    )


def folder(settings: Settings) -> Path:
    return settings.dir / "nginx"


def _quoted(path: Path) -> str:
    return '"' + str(path).replace("\\", "\\\\").replace('"', '\\"') + '"'
