from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from readnext.cli.options import (
    Config,
    Dir,
    From,
    Until,
    check_known,
    load_settings,
    open_stores,
    option,
    read_span,
)
from readnext.cli.output import remark, write_bytes
from readnext.errors import UserError, unknown

if TYPE_CHECKING:
    from readnext.storage.stores import Stores

commands = typer.Typer()

_FORMATS = "orp", "parquet", "csv", "jsonl"


@commands.command()
def export(
    folder: Dir = None,
    config: Config = None,
    publisher: Annotated[str | None, typer.Option(help="Only this publisher.")] = None,
    start: From = None,
    end: Until = None,
    format: Annotated[
        str | None, option("--format", "|".join(_FORMATS), "[default: orp, or with --to parquet]")
    ] = None,
    to: Annotated[
        Path | None, option("--to", "FOLDER", "For the tables. Give it again to add what is new.")
    ] = None,
    replies: Annotated[bool, typer.Option("--replies", help="Our replies instead, as JSON lines.")] = False,
) -> None:
    """Write the archive as an ORP log on standard output, or as tables in a folder."""
    from readnext.operations.draining import drain_spool

    times, format = read_span(start, end), format or ("parquet" if to else "orp")
    if format not in _FORMATS:
        raise unknown("format", format, _FORMATS)
    if format == "orp" and to:
        raise UserError("an ORP log goes to standard output: leave out --to")
    if format != "orp" and (replies or not to):
        raise UserError(f"{format} gives a table each of views, replies and more: name a folder with --to")
    with open_stores(settings := load_settings(folder, config)) as stores:
        drain_spool(stores, settings)
        if to:
            from readnext.operations import exporting

            if publisher:
                check_known(stores, publisher)
            added = exporting.export(stores, to, exporting.Selection(format, publisher, *times))
            remark(f"Rows added to {to}: " + ", ".join(f"{n:,} {table}" for table, n in added.items()))
        elif not _write_log(stores, publisher, times, replies):
            hint = "`readnext status` lists the publishers, and times are UTC unless they name a zone"
            is_narrowed = publisher or start or end
            remark(f"Nothing matches: {hint}." if is_narrowed else "There is nothing to export yet.")


def _write_log(
    stores: "Stores", publisher: str | None, times: tuple[int | None, int | None], replies: bool
) -> bool:
    """False if there was nothing to write."""
    import msgspec

    from readnext.feed.messages import Article, PageMessage
    from readnext.feed.orp import encoder, logs
    from readnext.storage.redis import keys
    from readnext.workers.jobs.archiver import Archiver

    line = b""
    Archiver(stores, lambda: keys.partitions_of(publisher)).drain()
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
    return bool(line)
