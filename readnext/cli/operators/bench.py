import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from readnext.cli.options import AsJson
from readnext.cli.output import print_json, print_table
from readnext.errors import unknown

if TYPE_CHECKING:
    from readnext.lab.bench.load import Load
    from readnext.lab.bench.measure import Report

commands = typer.Typer()

_LOAD_HEADINGS = (
    "Phase",
    "Traffic",
    "p50",
    "p99",
    "HR@6",
    "Offline",
    "Lists' age",
    "Readers learnt",
    "Catalogue's lag",
    "Worst lag",
)


@commands.command()
def bench(
    logs: Annotated[
        list[Path] | None,
        typer.Argument(
            help="Globo's folder for real views, and ORP logs for real forms. [default: made-up messages]"
        ),
    ] = None,
    rate: Annotated[int, typer.Option(min=1, help="Messages a second.")] = 1500,
    seconds: Annotated[float, typer.Option(min=1, help="The length of each main phase.")] = 60,
    only: Annotated[
        list[str] | None,
        typer.Option(
            help="Only this phase: requests, busy, flat-out, mixed, quiet, burst or start; repeats."
        ),
    ] = None,
    offline: Annotated[bool, typer.Option(help="Work out the offline hit rate of the same messages.")] = True,
    recommender: Annotated[str | None, typer.Option(help="Serve this one, and not the default.")] = None,
    as_json: AsJson = False,
) -> None:
    """Measure speed and the hit rate at that speed, on a system of its own in a temporary folder."""
    import orjson

    from readnext.feed.files import files_in
    from readnext.feed.tables import globo
    from readnext.lab.bench import traffic
    from readnext.lab.bench.measure import PHASES, Benchmark

    for name in only or ():
        if name not in PHASES:
            raise unknown("phase", name, PHASES)
    hourly = {path: globo.hourly_files(files_in([path])) for path in logs or ()}
    forms = [path for path, files in hourly.items() if not files]
    samples = traffic.samples_from(forms) if forms else traffic.made_up_samples()
    files = [file for files in hourly.values() for file in files]
    views = traffic.RealViews(samples, files) if files else None
    toml = f"recommender = {orjson.dumps(recommender).decode()}" if recommender else ""
    announce = partial(print, file=sys.stderr)
    benchmark = Benchmark(traffic.Traffic(samples), views, toml, rate, seconds, offline, announce)
    report = benchmark.run(only or PHASES)
    if as_json:
        print_json(report)
        return
    print(
        f"\n{report.recommender}, on {'real' if forms else 'made-up'} forms of {report.form_bytes:,} bytes."
    )
    print("Requests alone are real views; the 14% mix is simulated.\n" if views else "All is simulated.\n")
    if report.loads:
        print_table(_LOAD_HEADINGS, map(_load_row, report.loads))
        names = (f"{load.phase}, {load.rate:,}/s" for load in report.loads)
        print_table(("CPU a message, and memory", *names), _cost_rows(report.loads))
    if figures := list(_figures(report, "burst" in (only or PHASES))):
        print_table(("Measure", "Result"), figures)


def _load_row(load: "Load") -> tuple[str, ...]:
    served, offline = load.served_hit_rate, load.offline_hit_rate
    return (
        load.phase,
        f"{load.rate:,}/s for {load.seconds:.0f} s, {load.mix}",
        f"{load.p50_ms:.1f} ms",
        f"{load.p99_ms:.1f} ms",
        "-" if served is None else f"{served:.3f} of {load.scored:,}",
        f"{offline:.3f} ({served / offline:.2f}x)" if offline and served is not None else "-",
        f"{load.list_age_seconds:.1f} s, at most {load.max_list_age_seconds:.1f}",
        "all" if load.sampling == 1 else f"down to 1 in {load.sampling}",
        f"{load.catalogue_lag_seconds:.1f} s",
        f"{load.lag_seconds:.1f} s",
    )


def _cost_rows(loads: list["Load"]) -> Iterator[tuple[str, ...]]:
    usages = [{each.part: each for each in load.parts} for load in loads]
    for part in usages[0]:
        yield (
            part,
            *(f"{own[part].cpu_us_per_message:.0f} us, {own[part].megabytes:.0f} MB" for own in usages),
        )


def _figures(report: "Report", has_burst: bool) -> Iterator[tuple[str, str]]:
    for row in report.efficiency:
        for whose, own in ("Gateways", row.gateways), ("Whole system", row.system):
            ratio = f"{own / row.plain:.2f}x: {own:,.0f} against {row.plain:,.0f}"
            yield f"{whose}: messages per CPU second against plain Tornado, {row.mix}", ratio
    if report.loads:
        sent, archived, failed, degraded = (
            sum(getattr(load, count) for load in report.loads)
            for count in ("sent", "archived", "failed", "degraded")
        )
        yield "Archived", f"{archived:,} of {sent:,}; {failed:,} failed, {degraded:,} degraded"
    if report.plain_p50_ms is not None:
        yield "Plain Tornado at the quiet rate, without NGINX", f"p50 {report.plain_p50_ms:.2f} ms"
    if has_burst:
        burst = report.burst_seconds
        yield "From a burst of views to changed replies", "never" if burst is None else f"{burst:.2f} s"
    if report.start_seconds:
        yield "A second `up`", "{:.1f} s; after the mixed traffic, {:.1f} s".format(*report.start_seconds)
        yield "`--help`", f"{report.help_seconds:.2f} s"
