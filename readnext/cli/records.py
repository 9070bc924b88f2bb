"""Commands that look at a system: what it has stored, and how it is doing."""

from typing import TYPE_CHECKING, Annotated

import typer

from readnext.cli.options import AsJson, Config, Dir, From, Until, load_settings, read_time
from readnext.cli.output import print_table, remark, write_bytes

if TYPE_CHECKING:
    from readnext.storage.health import Health

commands = typer.Typer()


@commands.command()
def export(
    folder: Dir = None,
    config: Config = None,
    publisher: Annotated[str | None, typer.Option(help="Only this publisher.")] = None,
    start: From = None,
    end: Until = None,
    replies: Annotated[bool, typer.Option("--replies", help="Our replies instead, as JSON lines.")] = False,
) -> None:
    """Write the archived messages to standard output, as a log that replay and evaluate read."""
    import msgspec

    from readnext.feed.messages import Article, PageMessage
    from readnext.feed.orp import encoder, logs
    from readnext.local.stores import opened
    from readnext.operations.draining import drain_spool
    from readnext.workers.jobs.archiver import Archiver

    times = read_time(start), read_time(end)
    line = b""
    with opened(settings := load_settings(folder, config)) as stores:
        drain_spool(stores, settings)
        Archiver(stores).drain()
        for delivery in stores.archive.deliveries(publisher, *times, replies):
            if replies:
                fields = msgspec.structs.asdict(delivery.message)
                del fields["sender"], fields["phase_sender"]  # addresses stay here, even as pseudonyms
                line = msgspec.json.encode(fields) + b"\n"
            else:
                kind, body, message = delivery.kind, delivery.body, delivery.message
                if not body and isinstance(message, Article | PageMessage):  # it did not come by ORP
                    kind, body = encoder.to_exact_body(message)
                line = logs.format_line(kind, body, message.time).encode()
            write_bytes(line)
    if not line:
        hint = "`readnext status` lists the publishers, and times are UTC unless they name a zone"
        remark(
            f"Nothing matches: {hint}." if publisher or start or end else "There is nothing to export yet."
        )


@commands.command()
def status(folder: Dir = None, config: Config = None, as_json: AsJson = False) -> None:
    """Show what runs, how far behind it is, and the platform's error notifications."""
    import msgspec

    from readnext.errors import UserError, summary
    from readnext.storage import health
    from readnext.storage.connect import OUTAGES
    from readnext.storage.redis import admission
    from readnext.storage.redis.service_registry import proxy_warning
    from readnext.storage.stores import Stores

    settings = load_settings(folder, config)
    with Stores(settings.redis, settings.mongodb) as stores:
        try:
            found = health.check(stores, settings.recommenders_of)
        except OUTAGES as error:
            if settings.redis_url:
                raise UserError(f"Redis does not answer: {error}") from None
            raise UserError(
                f"nothing is running in {settings.dir}: start `readnext up`, or name its --dir"
            ) from None
    if as_json:
        print(msgspec.json.encode(found).decode())
        return
    members = [
        (
            m.role,
            ", ".join(m.duties),
            f"{m.host}:{m.pid}",
            ", ".join(f"{k} {n:,}" for k, n in m.figures.items()),
        )
        for m in found.members
    ]
    print_table(("Part", "Duties", "Process", "Since it started"), members)
    publishers = {each.publisher for each in found.lists} | {publisher for publisher, _ in found.missing}
    rows = (_standing(publisher, found) for publisher in sorted(publishers - {""}))
    print_table(("Publisher", "Lists", "Oldest", "Behind"), rows)
    if refused := list(map(repr, found.turned_away)):
        print(
            f"A publisher whose partition is full gets no lists: {summary(refused, 20)}. {admission.REMEDY}"
        )
    if warning := proxy_warning(found.members):
        print(warning)
    if found.archived is None:
        print(f"Archive: MongoDB does not answer; behind by {found.archive_lag:.1f} s")
        return
    print(f"Archive: {found.archived:,} messages and replies, behind by {found.archive_lag:.1f} s")
    if found.unreadable:
        print(f"Set aside as unreadable: {found.unreadable:,}")
    codes = ", ".join(f"code {code!r}: {count:,}" for code, count in found.errors.items())
    print(f"Error notifications: {sum(found.errors.values()):,}" + (f" ({codes})" if codes else ""))


def _standing(publisher: str, found: "Health") -> tuple[str, ...]:
    lists = [each for each in found.lists if each.publisher == publisher]
    behind = [f"{owner} is missing" for whose, owner in found.missing if whose == publisher]
    behind += [f"{each.owner} by {each.lag:.1f} s" for each in lists if each.lag >= 1]
    oldest = f"{max(each.age for each in lists):.1f} s" if lists else ""
    return publisher, " ".join(each.owner for each in lists), oldest, ", ".join(behind) or "none"
