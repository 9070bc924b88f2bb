import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from readnext.cli.options import AsJson
from readnext.cli.output import print_table

if TYPE_CHECKING:
    from readnext.lab.bench.measure import Report

commands = typer.Typer()


@commands.command()
def bench(
    logs: Annotated[
        list[Path] | None,
        typer.Argument(help="ORP logs to model the traffic on. [default: made-up messages]"),
    ] = None,
    rate: Annotated[int, typer.Option(min=1, help="Messages a second in the main phase.")] = 2000,
    seconds: Annotated[float, typer.Option(min=1, help="The length of the main phase.")] = 60,
    recommender: Annotated[str | None, typer.Option(help="Serve this one, and not the default.")] = None,
    as_json: AsJson = False,
) -> None:
    """Measure speed, on a system of its own in a temporary folder."""
    import msgspec

    from readnext.lab.bench import measure, traffic

    samples = traffic.samples_from(logs) if logs else traffic.made_up_samples()
    toml = f"recommender = {msgspec.json.encode(recommender).decode()}" if recommender else ""
    report = measure.run(
        traffic.Traffic(samples), toml, rate, seconds, lambda phase: print(phase, file=sys.stderr)
    )
    if as_json:
        print(msgspec.json.encode(report).decode())
    else:
        origin = "real" if logs else "made-up"
        print(f"\n{report.recommender}, on {origin} forms of {report.form_bytes:,} bytes\n")
        _print(report)


def _print(report: "Report") -> None:
    print_table(
        ("Messages per CPU second", "Plain Tornado", "Gateways", "Ratio", "Failed"),
        [
            (
                row.mix,
                f"{row.plain:,.0f}",
                f"{row.gateways:,.0f}",
                f"{row.gateways / row.plain:.2f}",
                row.failed,
            )
            for row in report.efficiency
        ],
    )
    names = [f"{load.rate:,}/s, {load.mix}" for load in report.loads]
    print_table(
        ("Through NGINX", "Seconds", "p50 ms", "p99 ms", "Longest", "Sent", "Failed", "Archived", "Degraded"),
        [
            (
                name,
                f"{load.seconds:.1f}",
                *(f"{ms:.2f}" for ms in (load.p50_ms, load.p99_ms, load.max_ms)),
                *(f"{count:,}" for count in (load.sent, load.failed, load.archived, load.degraded)),
            )
            for name, load in zip(names, report.loads, strict=True)
        ],
    )
    print_table(
        (f"Part, at {names[0]}", "CPU us per message", "Resident MB"),
        [
            (row.part, f"{row.cpu_us_per_message:.0f}", f"{row.megabytes:.0f}")
            for row in report.loads[0].parts
        ],
    )
    if report.burst_seconds is None:
        print("A burst of views did not change the replies.")
    else:
        print(f"A burst of views changed the replies in {report.burst_seconds:.2f} s.")
