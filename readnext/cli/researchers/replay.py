from pathlib import Path
from typing import Annotated

import typer

from readnext.cli.options import From, Until, read_time
from readnext.cli.output import progress_bar, remark, writing
from readnext.errors import UserError

commands = typer.Typer()


@commands.command()
def replay(
    logs: Annotated[list[Path], typer.Argument(help="ORP logs or Globo files, or folders of them.")],
    url: Annotated[str, typer.Option(help="The feed.")] = "http://127.0.0.1:8070/orp",
    speed: Annotated[
        float | None, typer.Option(min=1e-3, help="Times the log's own pace: 1 is real time.")
    ] = None,
    rate: Annotated[float | None, typer.Option(min=1e-3, help="Messages a second.")] = None,
    start: From = None,
    end: Until = None,
    connections: Annotated[int, typer.Option(min=1, max=512)] = 32,
    predictions: Annotated[
        Path | None, typer.Option(help="Write the replies here, in the official format.")
    ] = None,
) -> None:
    """Send a log to a feed: as fast as it answers, unless --speed or --rate says otherwise."""
    import os
    from itertools import count

    from readnext.feed.files import BadLines
    from readnext.feed.messages import Request
    from readnext.lab.load import connection, log_replay
    from readnext.lab.load.sender import Outgoing, send

    if speed and rate:
        raise UserError("give --speed or --rate, not both")
    times, bad_lines, numbers = (read_time(start), read_time(end)), BadLines(remark), count(1)
    with writing(predictions or Path(os.devnull), logs) as output, progress_bar("Replaying") as on_progress:

        def on_answer(sent: Outgoing, answer: connection.Answer, seconds: float) -> None:
            if isinstance(sent.tag, Request):
                output.write(log_replay.prediction_line(next(numbers), sent.tag, answer, seconds).encode())

        posts = log_replay.read(logs, *times, bad_lines, on_progress)
        messages = log_replay.schedule(posts, speed, rate)
        stats = send(url, messages, connections, on_answer if predictions else None)
        if not stats.sent:
            between = " between --from and --until, which are UTC unless they name a zone"
            raise UserError(f"there were no messages to send{between if start or end else ''}")
    print(
        f"Sent {stats.sent:,} messages in {stats.seconds:.1f} s ({stats.sent / stats.seconds:,.0f} a second)"
    )
    p50, p90, p99, worst = map(stats.milliseconds, (50, 90, 99, 100))
    print(f"Latency: p50 {p50:.2f} ms, p90 {p90:.2f} ms, p99 {p99:.2f} ms, longest {worst:.2f} ms")
    for reason, times_seen in stats.failures.most_common():
        print(f"Failed {times_seen:,} times: {reason!r}")
    if bad_lines.count or stats.failures:
        raise UserError(
            f"{bad_lines.count:,} lines could not be read, and {stats.failures.total():,} messages failed"
        )
