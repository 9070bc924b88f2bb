"""Fills in the NGINX template."""

import os
import re
import resource
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from readnext.cores import usable_cores
from readnext.feed.orp import form
from readnext.local.programs import version_of
from readnext.settings import Settings
from readnext.storage.redis.service_registry import ServiceInstance

POOLS = ("requests", "events", "items")

_MAX_CONNS = 1024
_MAX_CONNS_BESIDE_REQUESTS = 48  # a few milliseconds of work, if each is one ORP message
_ADDRESS = re.compile(r"[\w.:/\[\]~-]+")


def render(settings: Settings, members: Sequence[ServiceInstance], program: Path) -> str:
    """Each pool is served by its own gateways and, should they all fail or be full, by the others.

    A gateway without a pool is only ever one of those others.
    """
    reachable = [member for member in members if _ADDRESS.fullmatch(member.address)]
    gateways = [member for member in reachable if member.role == "gateway"]
    serving, pools = [gateway for gateway in gateways if gateway.duties], {}
    for pool in POOLS:
        own = [gateway for gateway in serving if pool in gateway.duties] or serving
        pools[pool] = [(each.address, each not in own, _max_conns(pool, each, serving)) for each in gateways]
    pools["dashboard"] = [(each.address, False, _MAX_CONNS) for each in reachable if each.role == "dashboard"]
    templates = Environment(
        loader=PackageLoader(__package__, "."), trim_blocks=True, undefined=StrictUndefined
    )
    templates.filters["quoted"] = _quoted
    host = f"[{settings.address}]" if ":" in settings.address else settings.address
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    return templates.get_template("nginx.conf.j2").render(
        settings=settings,
        pools=pools,
        version=version_of(program),
        listen=f"{host}:{settings.port}",
        folder=folder(settings),
        is_root=os.geteuid() == 0,
        processes=max(1, usable_cores() // 4),
        open_files=65536 if hard_limit == resource.RLIM_INFINITY else min(hard_limit, 65536),
        max_feed_bytes=form.MAX_BYTES,
    )


def folder(settings: Settings) -> Path:
    return settings.dir / "nginx"


def _max_conns(pool: str, gateway: ServiceInstance, gateways: list[ServiceInstance]) -> int:
    """A gateway that gives replies takes few other messages at a time, since a request waits behind them.

    One without a pool may turn out to be such a gateway.
    """
    if pool == "requests" or (gateway.duties and "requests" not in gateway.duties):
        return _MAX_CONNS
    can_overflow = any("requests" not in other.duties for other in gateways)
    return _MAX_CONNS_BESIDE_REQUESTS if can_overflow else _MAX_CONNS // 4


def _quoted(path: Path) -> str:
    return '"' + str(path).replace("\\", "\\\\").replace('"', '\\"') + '"'
