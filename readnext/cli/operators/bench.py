import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from readnext.cli.options import AsJson
from readnext.cli.output import print_json, print_table

if TYPE_CHECKING:
    from readnext.lab.bench.measure import Report

commands = typer.Typer()


@commands.command()
def bench(
    logs: Annotated[
        list[Path] | None,
        typer.Argument(help="ORP logs to model the traffic on. [default: made-up messages]"),
    ] = None,
    rate: Annotated[int, typer.Option(min=1, help="Messages a second in the first phase.")] = 2000,
    seconds: Annotated[float, typer.Option(min=1, help="The length of each main phase.")] = 60,
    recommender: Annotated[str | None, typer.Option(help="Serve this one, and not the default.")] = None,
    as_json: AsJson = False,
) -> None:
    """Measure speed, on a system of its own in a temporary folder."""
    import orjson

    from readnext.lab.bench import measure, traffic

    samples = traffic.samples_from(logs) if logs else traffic.made_up_samples()
    toml = f"recommender = {orjson.dumps(recommender).decode()}" if recommender else ""
    report = measure.run(
        traffic.Traffic(samples), toml, rate, seconds, lambda phase: print(phase, file=sys.stderr)
    )
    if as_json:
        print_json(report)
    else:
        origin = "real" if logs else "made-up"
        print(f"\n{report.recommender}, on {origin} forms of {report.form_bytes:,} bytes\n")
        print_table(("Measure", "Result"), _figures(report))


def _figures(report: "Report") -> Iterator[tuple[str, str]]:
    for row in report.efficiency:
        ratio = f"{row.gateways / row.plain:.2f}x: {row.gateways:,.0f} against {row.plain:,.0f}"
        failed = f", and {row.failed:,} failed" if row.failed else ""
        yield f"Messages per CPU second against plain Tornado, {row.mix}", ratio + failed
    for load in report.loads:
        yield (
            f"{load.rate:,} messages/s for {load.seconds:.0f} s, {load.mix}",
            f"p50 {load.p50_ms:.2f} ms, p99 {load.p99_ms:.1f} ms, workers {load.lag_seconds:.1f} s behind",
        )
    quiet = f"{report.loads[-1].rate} messages/s to plain Tornado, without NGINX"
    yield quiet, f"p50 {report.plain_p50_ms:.2f} ms"
    sent, archived, failed_in_all, degraded = (
        sum(getattr(load, count) for load in report.loads)
        for count in ("sent", "archived", "failed", "degraded")
    )
    yield "Archived, of those", f"{archived:,} of {sent:,}; {failed_in_all:,} failed, {degraded:,} degraded"
    burst = report.burst_seconds
    yield "From a burst of views to changed replies", "never" if burst is None else f"{burst:.2f} s"
    yield "A second `up`", "{:.1f} s; after all this traffic, {:.1f} s".format(*report.start_seconds)
    yield "`--help`", f"{report.help_seconds:.2f} s"
    for part in report.loads[0].parts:
        cost = f"{part.cpu_us_per_message:.0f} us of CPU a message, {part.megabytes:.0f} MB"
        yield f"At {report.loads[0].rate:,} messages/s: {part.part}", cost
