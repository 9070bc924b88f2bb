"""Checks each setting and service, and says what to do about each finding."""

import os
import shutil
import ssl
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Literal

from msgspec import Struct
from redis import ResponseError

from readnext.durations import DAY, HOUR, MINUTE, SECOND
from readnext.errors import UserError, summary
from readnext.gateway.ingest.spool import ARTICLES, Spool
from readnext.local.up import why_cannot_listen
from readnext.settings import FILE_NAME, Settings
from readnext.storage import formats, health, versions
from readnext.storage.connect import OUTAGES, primaries
from readnext.storage.mongo.disks import URGENT_DAYS, WARNING_DAYS, Disks
from readnext.storage.redis import admission, clock
from readnext.storage.redis.service_registry import ServiceInstance, proxy_warning
from readnext.storage.search import ping
from readnext.storage.stores import Stores
from readnext.text_index import SearchUnavailable
from readnext.workers.main import DUTIES

_LAG_SECONDS = 30
_LOW_DISK_BYTES = 2 * 10**9


class Finding(Struct):
    level: Literal["ok", "warning", "problem"]
    subject: str
    text: str
    remedy: str = ""


Findings = Iterator[Finding]


def examine(settings: Settings) -> Findings:
    yield from _settings(settings)
    yield from _folder(settings)
    if settings.search_url:
        yield from _search(settings.search_url, settings.search_api_key)
    with Stores(settings.redis, settings.mongodb) as stores:
        if not (settings.redis_url or settings.mongodb_url or _succeeds(stores.redis.info)):
            yield from _stopped(settings)
            return
        has_redis = True
        for subject, findings in (
            ("Redis", _redis(stores, settings)),
            ("MongoDB", _mongodb(stores, settings)),
        ):
            try:
                yield from findings
            except versions.TooOld as error:
                yield Finding("problem", subject, str(error), "Upgrade the server.")
                return
            except UserError as error:
                yield Finding(
                    "problem", subject, str(error), "Run the readnext that wrote it, or a newer one."
                )
                return
            except OUTAGES as error:
                has_redis &= subject != "Redis"
                remedy = f"Start it, or check the host, password and TLS options in {subject.lower()}_url."
                yield Finding("problem", subject, f"does not answer: {error!s:.200}", remedy)
        if has_redis and _succeeds(stores.redis.ping):  # while it refuses that, it refuses heartbeats too
            found = health.check(stores, settings.recommenders_of)
            for problem in found.shard_problems:
                yield Finding("problem", "Redis", problem, "Start it before the spools fill.")
            yield from _processes(found.members)
            yield from _proxies(found.members)
            yield from _clocks(stores, found.members)
            yield from _progress(found, settings)
            yield from _partitions(stores, settings)


def _succeeds(command: Callable[[], object]) -> bool:
    with suppress(*OUTAGES):
        return bool(command())
    return False


def _settings(settings: Settings) -> Findings:
    try:
        settings.check_recommenders()
        yield Finding("ok", "Settings", "every key and recommender is known")
    except UserError as error:
        yield Finding(
            "problem", "Settings", str(error), "Correct it: `readnext recommenders` lists the names."
        )
    if settings.tls_certificate:
        try:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(settings.tls_certificate, settings.tls_key, password="")
            yield Finding("ok", "TLS", "the key fits the certificate")
        except OSError as error:
            remedy = "Give tls_certificate and its tls_key as PEM files, without a passphrase."
            yield Finding("problem", "TLS", f"the certificate and key do not load: {error}", remedy)
    file = settings.dir / FILE_NAME
    is_open = file.exists() and file.stat().st_mode & 0o004 and settings.dir.stat().st_mode & 0o001
    if is_open and settings.feed_secret and settings.feed_secret in file.read_text("utf-8-sig"):
        yield Finding("warning", "Settings", "other users can read the secrets", f"chmod 600 {file}")


def _folder(settings: Settings) -> Findings:
    nearest = next(path for path in (settings.dir, *settings.dir.parents) if path.exists())
    free = shutil.disk_usage(nearest).free
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        yield Finding(
            "problem", "Disk", f"{nearest} is not a folder you can write to", "Choose another --dir."
        )
    elif free < _LOW_DISK_BYTES:
        remedy = "Free some space, or set a retention."
        yield Finding("warning", "Disk", f"only {free / 1e6:,.0f} MB are free in {nearest}", remedy)
    else:
        yield Finding("ok", "Disk", f"{free / 1e9:,.0f} GB are free in {nearest}")
    spool, articles = Spool(settings.dir / "spool"), Spool(settings.dir / ARTICLES)
    try:
        spool.check_format()
        articles.check_format()
    except UserError as error:
        yield Finding("problem", "Spool", str(error), "Let the readnext that wrote it drain it.")
    if (size := spool.size([*spool.overdue(), *articles.overdue()])) > 2_000_000:
        remedy = "They go by themselves once a gateway runs in this folder and the archive has caught up."
        yield Finding("warning", "Spool", f"{size / 1e6:,.0f} MB wait for the archive", remedy)
    if damaged := spool.damaged():
        remedy = f"What could be read was drained. Check the disk, then delete {damaged[0].parent}."
        yield Finding("warning", "Spool", f"{len(damaged)} of its files were damaged", remedy)


def _search(url: str, api_key: str | None) -> Findings:
    try:
        ping(url, api_key)
        yield Finding("ok", "Search", "the server answers")
    except (SearchUnavailable, UserError) as error:
        remedy = "Start it, or check search_url, search_api_key and the login's rights."
        yield Finding("problem", "Search", f"{error!s:.200}", remedy)


def _stopped(settings: Settings) -> Findings:
    yield Finding(
        "warning", "System", f"nothing is running in {settings.dir}", "Start it with `readnext up`."
    )
    if reason := why_cannot_listen(settings):
        text = f"cannot listen on {settings.port}: {reason}"
        yield Finding("problem", "Port", text, "Choose another port, or stop what uses this one.")


def _redis(stores: Stores, settings: Settings) -> Findings:
    formats.check_redis(stores.redis)
    for server in primaries(stores.redis):
        try:
            info: Any = server.info()
        except ResponseError as error:
            text = f"it refuses INFO, so its memory and persistence are not checked: {error!s:.200}"
            yield Finding("warning", "Redis", text, "Allow the command, with +info in the user's ACL.")
            continue
        version, limit = info["redis_version"], info.get("maxmemory", 0)
        yield Finding("ok", "Redis", f"version {version}, using {info['used_memory'] / 1e6:,.0f} MB")
        if info.get("maxmemory_policy", "").startswith("allkeys"):
            text = f"{info['maxmemory_policy']} can evict messages that are not yet archived"
            yield Finding("problem", "Redis", text, "Set maxmemory-policy to volatile-lru.")
        if not limit:
            remedy = "Set maxmemory, with maxmemory-policy volatile-lru."
            yield Finding("warning", "Redis", "its memory has no limit", remedy)
        elif info["used_memory"] > 0.9 * limit:
            remedy = "Raise maxmemory, or lower readers_per_partition."
            yield Finding("warning", "Redis", "its memory is nearly full", remedy)
        if not info.get("aof_enabled"):
            text = "a restart would lose what is not yet archived"
            yield Finding("warning", "Redis", text, "Set appendonly to yes.")
        if "err" in (info.get("aof_last_write_status"), info.get("rdb_last_bgsave_status")):
            remedy = "Free some space on its disk, or see its log."
            yield Finding("problem", "Redis", "it cannot write its file", remedy)
    if not settings.redis.startswith("unix:") and "@" not in settings.redis:
        yield Finding("warning", "Redis", "it has no password", "Set one, and add it to redis_url.")


def _mongodb(stores: Stores, settings: Settings) -> Findings:
    formats.check_mongodb(stores.mongo)
    version, hello = versions.of_mongodb(stores.mongo), stores.mongo.command("hello")
    count = stores.archive.messages.estimated_document_count()
    kept = f"for {settings.retention}" if settings.retention else "for good, since no retention is set"
    yield Finding("ok", "MongoDB", f"version {version}, keeping {count:,} messages and replies {kept}")
    if settings.mongodb_url and "setName" not in hello and hello.get("msg") != "isdbgrid":
        remedy = "Run a replica set, or take backups often."
        yield Finding("warning", "MongoDB", "one server holds the only copy of the archive", remedy)
    yield from _disks(Disks(stores.mongo), settings)


def _disks(disks: Disks, settings: Settings) -> Findings:
    remedy = f"Enlarge the disk, or {'shorten the' if settings.retention else 'set a'} retention."
    for disk in (forecasts := disks.forecasts()):
        when = "" if disk.days_left is None else f", so it will be full in {disk.time_left}"
        text = f"MongoDB's has {disk.state}{when}"
        if disk.is_full_within(WARNING_DAYS):
            yield Finding("problem" if disk.is_full_within(URGENT_DAYS) else "warning", "Disk", text, remedy)
        else:
            yield Finding("ok", "Disk", text)
    if not forecasts:
        remedy = "It needs an archive worker, and a MongoDB whose dbStats gives the size of its disk."
        yield Finding("warning", "Disk", "there is no forecast for MongoDB's", remedy)


def _processes(members: list[ServiceInstance]) -> Findings:
    missing = {f"`readnext {role}`" for role in {"gateway", "nginx", "dashboard"} - {m.role for m in members}}
    done = {duty for member in members if member.role == "worker" for duty in member.duties}
    missing |= {f"`readnext worker {duty}`" for duty in DUTIES if duty not in done}
    for command in sorted(missing):
        yield Finding("problem", "Processes", f"no {command} is running", "Start one, on any host.")
    if not missing:
        yield Finding("ok", "Processes", f"{len(members)} are running, with every role and duty among them")
    nginx_hosts = {member.host for member in members if member.role == "nginx"}
    for member in members:
        if member.address.startswith(("unix:", "127.", "[::1]")) and (remote := nginx_hosts - {member.host}):
            text = (
                f"NGINX on {min(remote)} cannot reach the {member.role} at {member.address} on {member.host}"
            )
            yield Finding(
                "problem", "Processes", text, "Give --listen an address that other hosts can reach."
            )


def _proxies(members: list[ServiceInstance]) -> Findings:
    if text := proxy_warning(members):
        remedy = "Have it send X-Forwarded-For, add its network to trusted_proxies, and restart readnext."
        yield Finding("warning", "Proxy", text, remedy)


def _clocks(stores: Stores, members: list[ServiceInstance]) -> Findings:
    remedy, findings = "Keep every host in time with NTP.", []
    skews = {member.host: member.skew for member in sorted(members, key=lambda member: abs(member.skew))}
    with suppress(*OUTAGES):
        before = stores.registry.now()
        mongodb_time = round(stores.mongo.command("hello")["localTime"].timestamp() * SECOND)
        skews["MongoDB"] = mongodb_time - min(max(before, mongodb_time), stores.registry.now())
    for whose, skew in skews.items():
        if abs(skew) > SECOND:
            text = f"the clock of {whose} is {_length(skew)} {'ahead of' if skew > 0 else 'behind'} Redis's"
            findings.append(
                Finding("problem" if abs(skew) > clock.TOLERANCE else "warning", "Clocks", text, remedy)
            )
    if (record := clock.read(stores.redis)).jumps:
        jumps = ", then ".join(f"{_length(by)} {'ahead' if by > 0 else 'back'}" for by in record.jumps)
        now = datetime.fromtimestamp(stores.registry.now() / SECOND, UTC)
        text = f"Redis's clock jumped {jumps}, {_length(record.since_jump)} ago, and says {now:%F %H:%M} UTC"
        findings.append(Finding("warning", "Clocks", text, f"If that is wrong, set it. {remedy}"))
    yield from findings or [Finding("ok", "Clocks", "all agree, and none is known to have jumped")]


def _length(duration: int) -> str:
    units = (DAY, "days"), (HOUR, "hours"), (MINUTE, "minutes")
    unit, name = next((each for each in units if abs(duration) >= 2 * each[0]), (SECOND, "s"))
    return f"{round(abs(duration) / unit, 1):g} {name}"


def _progress(found: health.Health, settings: Settings) -> Findings:
    behind = f"behind by {found.archive_lag:.1f} s, or {found.backlog / 1e6:,.0f} MB"
    remedy = "See that MongoDB takes writes, then start another `readnext worker archive`."
    if found.backlog >= settings.max_backlog_mb * 1e6:
        yield Finding("problem", "Archive", f"{behind}, so events are refused", remedy)
    elif found.archive_lag > _LAG_SECONDS:
        yield Finding("warning", "Archive", behind, remedy)
    else:
        yield Finding("ok", "Archive", behind)
    if found.unreadable:
        text = f"{found.unreadable:,} entries could not be read, and are in the collection `unreadable`"
        yield Finding("warning", "Archive", text, "See that only readnext writes its keys, then drop that.")
    if late := [each for each in found.lists if each.lag > _LAG_SECONDS]:
        worst = max(late, key=lambda each: each.lag)
        text = f"{len(late)} are behind, {worst.owner} of publisher {worst.publisher!r} by {worst.lag:.0f} s"
        yield Finding("warning", "Lists", text, "Look for failures in the workers' logs, or add a worker.")
    elif not found.missing:
        yield Finding("ok", "Lists", f"all {len(found.lists)} keep up with the feed")
    if missing := [f"{owner} of publisher {publisher!r}" for publisher, owner in found.missing]:
        remedy = "They appear once they have learned from the archive. If not, read the workers' logs."
        yield Finding("warning", "Lists", f"missing: {summary(missing)}", remedy)
    if refused := list(map(repr, found.turned_away)):
        text = f"a publisher whose partition is full gets no lists: {summary(refused)}"
        yield Finding("warning", "Publishers", text, admission.REMEDY)


def _partitions(stores: Stores, settings: Settings) -> Findings:
    partitions = stores.streams.reachable()
    # Error notifications, which name no publisher, take a place in the first.
    counts = [len(each.clocks) + (number == 0) for number, each in partitions.items()]
    if full := sum(count >= settings.publishers_per_partition for count in counts):
        text = f"{full} of {len(partitions)} partitions are full, so a new publisher there may get no lists"
        yield Finding("warning", "Publishers", text, admission.REMEDY)
    if any(each.rebuilt != 0 for each in partitions.values()):
        remedy = "A worker with the archive duty does it by itself."
        yield Finding("warning", "Redis", "readers' histories are not yet rebuilt from the archive", remedy)
