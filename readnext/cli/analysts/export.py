from typing import Annotated

import typer

from readnext.cli.options import Config, Dir, From, Until, load_settings, read_time
from readnext.cli.output import remark, write_bytes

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
