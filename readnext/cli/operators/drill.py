"""Rehearsals of faults and of growth."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from readnext.cli.options import AsJson
from readnext.cli.output import print_json, print_table
from readnext.errors import UserError, unknown

commands = typer.Typer()
drill = typer.Typer(help="Rehearse faults and growth, on a system of its own.", no_args_is_help=True)
commands.add_typer(drill, name="drill")

Keep = Annotated[Path | None, typer.Option(help="Work in this new folder, and leave the logs there.")]
Served = Annotated[str | None, typer.Option(help="Run this one, and not the default.")]


@drill.command()
def faults(
    rate: Annotated[int, typer.Option(min=1, max=900, help="Messages a second.")] = 500,
    short: Annotated[bool, typer.Option("--short", help="Fewer faults, with little calm between.")] = False,
    only: Annotated[list[str] | None, typer.Option(help="Only the fault of this name; repeats.")] = None,
    recommender: Served = None,
    keep: Keep = None,
    as_json: AsJson = False,
) -> None:
    """Inflict each fault under load, and account for every message. Exits with 1 if a promise is broken."""

    from readnext.lab.drills import hosts
    from readnext.lab.drills.faults import FAULTS, run
    from readnext.recommenders import registry

    for name in only or ():
        if name not in (names := [fault.name for fault in FAULTS]):
            raise unknown("fault", name, names)
    chosen = [f for f in FAULTS if (f.name in only if only else f.is_in_short or not short)]
    if reason := hosts.why_unavailable():
        print(f"All on loopback, without partitions or full disks: {reason}.", file=sys.stderr)
        chosen = [fault for fault in chosen if not fault.needs_root]
    else:
        hosts.isolate()
    registry.create(recommender := recommender or registry.DEFAULT)
    outcomes = []
    with _folder(keep) as folder:
        for outcome in run(folder, chosen, not reason, rate, 0.5 if short else 5, recommender):
            print(f"{outcome.fault}: {'BROKEN' if outcome.is_broken else 'as promised'}", file=sys.stderr)
            outcomes.append(outcome)
    if as_json:
        print_json(outcomes)
    else:
        headings = "Acknowledged", "Not", "Lost", "Doubled", "Clicks counted", "Replies counted", "In 100 ms"
        rows = [
            (
                outcome.fault,
                *(f"{n:,}" for n in (a.acknowledged, a.unacknowledged, a.lost, a.doubled)),
                f"{a.clicks_counted:,} of {a.clicks:,}",
                f"{a.replies_counted:,} of {a.replies:,}",
                f"{a.timely:,} of {a.requests:,}",
                f"{outcome.stale_seconds:.1f} s",
                {True: "equal", False: "DIFFER", None: "-"}[outcome.lists_are_right],
            )
            for outcome in outcomes
            for a in [outcome.account]
        ]
        print_table(("Fault", *headings, "Oldest list", "Lists"), rows)
        requests = sum(outcome.account.requests for outcome in outcomes)
        timely = sum(outcome.account.timely for outcome in outcomes)
        print(f"{timely / (requests or 1):.3%} of {requests:,} requests got a full list within 100 ms.")
        for outcome in (each for each in outcomes if each.withdrawal_seconds):
            times = ", ".join("FAILED" if s is None else f"{s:.2f}" for s in outcome.withdrawal_seconds)
            print(f"{outcome.fault}: withdrawals on another shard took {times} s.")
    raise typer.Exit(any(outcome.is_broken for outcome in outcomes))


@drill.command()
def memory(
    traffic: Annotated[
        str, typer.Argument(help="months, or what each message invents: readers, articles or publishers.")
    ] = "months",
    messages: Annotated[int, typer.Option(min=10)] = 10_000_000,
    setting: Annotated[list[str] | None, typer.Option(help="A line of TOML; repeats.")] = None,
    keep: Keep = None,
    as_json: AsJson = False,
) -> None:
    """Show each process's memory, in megabytes, at every tenth of a long replay."""

    from readnext.lab.drills import memory_growth

    if traffic not in memory_growth.TRAFFIC:
        raise unknown("traffic", traffic, memory_growth.TRAFFIC)
    samples = []
    with _folder(keep) as folder:
        for sample in memory_growth.run(folder, traffic, messages, "\n".join(setting or ())):
            print(f"{sample.messages:,} messages: {sum(sample.megabytes.values()):,.0f} MB", file=sys.stderr)
            samples.append(sample)
    if as_json:
        print_json(samples)
        return
    names = list(samples[0].megabytes)
    rows = [(f"{s.messages:,}", *(f"{s.megabytes.get(name, 0):,.0f}" for name in names)) for s in samples]
    print_table(("Messages", *names), rows)


@drill.command()
def backlog(
    duties: Annotated[list[str] | None, typer.Argument(help="Of the workers. [default: all]")] = None,
    messages: Annotated[int, typer.Option(min=1, max=3_000_000)] = 1_000_000,
    publishers: Annotated[int, typer.Option(min=1)] = 8,
    recommender: Served = None,
    keep: Keep = None,
) -> None:
    """Time one worker, then two, as they drain the same backlog."""
    from readnext.lab.drills.backlog import drain
    from readnext.recommenders import registry
    from readnext.workers.main import DUTIES, check_duties

    check_duties(duties := duties or list(DUTIES))
    if duties == ["archive"]:
        raise UserError("name a duty that publishes too: catalogue, models or statistics")
    registry.create(recommender := recommender or registry.DEFAULT)
    with _folder(keep) as folder:
        runs = [
            drain(folder / str(n), n, duties, messages, publishers, recommender=recommender) for n in (1, 2)
        ]
    rows = [
        (
            r.workers,
            f"{r.seconds:.1f}",
            f"{messages / r.seconds:,.0f}",
            " + ".join(map("{:.1f}".format, r.cpu_seconds)),
        )
        for r in runs
    ]
    print_table(("Workers", "Seconds", "Messages a second", "Workers' CPU seconds"), rows)
    print(f"Two workers were {runs[0].seconds / runs[1].seconds:.2f} times as fast as one.")


@contextmanager
def _folder(keep: Path | None) -> Iterator[Path]:
    if keep:
        keep.mkdir(parents=True)
        yield keep.resolve()
    else:
        with TemporaryDirectory() as name:
            yield Path(name)
