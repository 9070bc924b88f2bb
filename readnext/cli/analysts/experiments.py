"""Commands that run experiments."""

import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from readnext.cli.analysts.report import Recompute, current_figures, print_figures
from readnext.cli.options import AsJson, Config, Dir, load_settings, open_stores
from readnext.cli.output import print_json
from readnext.errors import UserError

if TYPE_CHECKING:
    from readnext.experiments.phases import Phase

commands = typer.Typer()
experiment = typer.Typer(help="Compare recommenders on live readers.", no_args_is_help=True)
commands.add_typer(experiment, name="experiment")

Publisher = Annotated[str, typer.Argument(help="The publisher's id.")]
Placement = Annotated[str, typer.Option(help="Each placement has an experiment of its own.")]
_DEFAULT = "default"  # spelled out, so that --help imports nothing
_WAIT_SECONDS = 20
_VARIANT = re.compile(r"(?:([^:=]+)=)?(.*)", re.DOTALL)


@experiment.command()
def start(
    publisher: Publisher,
    name: Annotated[str, typer.Argument(help="A name for the experiment.")],
    variants: Annotated[
        list[str],
        typer.Argument(
            help="Each is [NAME=]RECOMMENDER[:key=value,...], or none (no list) or external (the site's). "
            "The first is the control."
        ),
    ],
    weights: Annotated[
        str | None, typer.Option(help="One for each variant, as in 90,10. [default: even]")
    ] = None,
    bandit: Annotated[bool, typer.Option("--bandit", help="Move traffic to the best by itself.")] = False,
    floor: Annotated[
        float | None, typer.Option(help="A bandit's least share for each. [default: 0.05]")
    ] = None,
    readers: Annotated[
        int | None, typer.Option(help="How many readers you expect to decide on. [default: 5000]")
    ] = None,
    goal: Annotated[
        str, typer.Option(help="What decides it: ctr, views, reading-time, return or conversion:NAME.")
    ] = "ctr",
    interleave: Annotated[
        bool, typer.Option("--interleave", help="Let two recommenders fill each list.")
    ] = False,
    placement: Placement = _DEFAULT,
    folder: Dir = None,
    config: Config = None,
) -> None:
    """Split a placement's readers between recommenders, or interleave two."""
    from readnext.experiments.phases import FLOOR, HORIZON, WITHOUT_LIST, Variant, read_number
    from readnext.recommenders import registry

    numbers = (
        [read_number("a weight", text) for text in weights.split(",")] if weights else [1] * len(variants)
    )
    if len(numbers) != len(variants):
        raise UserError(f"there are {len(variants)} variants, but {len(numbers)} weights")
    if floor is not None and not bandit:
        raise UserError("--floor goes with --bandit")
    pairs = (_VARIANT.findall(text)[0] for text in variants)
    chosen = [
        Variant(label or spec.partition(":")[0], spec, weight)
        for (label, spec), weight in zip(pairs, numbers, strict=True)
    ]
    for variant in chosen:
        if variant.recommender not in WITHOUT_LIST:
            registry.create(variant.recommender)  # refuses a wrong name or setting
    least = (FLOOR if floor is None else floor) if bandit else None
    horizon = HORIZON if readers is None else readers
    _change(
        folder,
        config,
        publisher,
        placement,
        lambda phase: phase.start(name, chosen, least, horizon, interleave, goal),
    )


@experiment.command()
def reweight(
    publisher: Publisher,
    weights: Annotated[list[str], typer.Argument(help="Each is VARIANT=WEIGHT.")],
    placement: Placement = _DEFAULT,
    folder: Dir = None,
    config: Config = None,
) -> None:
    """Change the weights. The comparison starts again, in a new phase."""
    from readnext.experiments.phases import read_number

    pairs = (text.partition("=") for text in weights)
    numbers = {name: read_number(f"the weight in {name}=WEIGHT", weight) for name, _, weight in pairs}
    _change(folder, config, publisher, placement, lambda phase: phase.reweight(numbers))


@experiment.command()
def stop(
    publisher: Publisher, placement: Placement = _DEFAULT, folder: Dir = None, config: Config = None
) -> None:
    """End the experiment, and serve what was served before it."""
    _change(folder, config, publisher, placement, lambda phase: phase.stop())


@experiment.command()
def promote(
    publisher: Publisher,
    variant: str,
    placement: Placement = _DEFAULT,
    folder: Dir = None,
    config: Config = None,
) -> None:
    """End the experiment, and serve one variant to everyone."""
    _change(folder, config, publisher, placement, lambda phase: phase.promote(variant))


@experiment.command()
def reset(
    publisher: Publisher, placement: Placement = _DEFAULT, folder: Dir = None, config: Config = None
) -> None:
    """End any experiment or promotion, and serve the recommender in the settings."""
    _change(folder, config, publisher, placement, lambda phase: phase.reset())


@experiment.command()
def show(
    publisher: Publisher,
    phase: Annotated[int | None, typer.Option(help="An earlier phase, by its number in the log.")] = None,
    placement: Placement = _DEFAULT,
    recompute: Recompute = False,
    as_json: AsJson = False,
    folder: Dir = None,
    config: Config = None,
) -> None:
    """Show the verdict and the figures behind it."""

    from readnext.analytics.reports.phase_results import PhaseResults, state_of, tested_phase
    from readnext.experiments.phases import place_name
    from readnext.storage.mongo.experiments import ExperimentStore

    settings = load_settings(folder, config)
    with open_stores(settings) as stores:
        tested = tested_phase(ExperimentStore(stores.mongo).log(publisher), phase, placement)
        if tested is None:
            raise UserError(
                f"{place_name(publisher, placement)} has had no experiment: see `readnext experiment start`"
            )
        with current_figures(stores, settings, publisher, recompute) as figures:
            results = PhaseResults(figures, tested)
    verdict = results.verdict
    if as_json:
        about = {"experiment": tested.experiment, "phase": tested.number, "state": state_of(tested)}
        about |= {"placement": tested.placement, "goal": tested.goal}
        said = {key: value for key, value in verdict._asdict().items() if key != "lifts"}
        tables = {table.id: table.records() for table in results.tables()}
        print_json(about | {"verdict": said, "mixed": results.mixed} | tables)
        return
    print(f"{tested.experiment}, phase {tested.number} ({state_of(tested)})\n")
    print(f"{verdict.headline}. {verdict.reason}")
    for table in results.tables():
        print(f"\n{table.title}")
        print_figures(table)


@experiment.command()
def log(
    publisher: Annotated[str | None, typer.Argument(help="[default: all]")] = None,
    as_json: AsJson = False,
    folder: Dir = None,
    config: Config = None,
) -> None:
    """List every change, the latest first."""

    from readnext.analytics.reports.phase_results import log_table
    from readnext.analytics.reports.tables import Column
    from readnext.storage.mongo.experiments import ExperimentStore

    with open_stores(load_settings(folder, config)) as stores:
        table = log_table(
            sorted(ExperimentStore(stores.mongo).log(publisher), key=lambda phase: phase.changed)
        )
    table = table._replace(columns=[Column("publisher", "Publisher"), *table.columns])
    if as_json:
        print_json(table.records())
    else:
        print_figures(table._replace(empty="There has been no experiment."))


@experiment.command()
def which(
    publisher: Publisher,
    reader: str,
    placement: Placement = _DEFAULT,
    folder: Dir = None,
    config: Config = None,
) -> None:
    """Print the variant that a reader gets now."""
    from readnext.experiments.phases import INTERLEAVED, Split, place_name
    from readnext.storage.mongo.experiments import read_plan

    with open_stores(load_settings(folder, config)) as stores:
        plan = read_plan(stores.redis, publisher, placement)
    if plan is None or not plan.phase.variants:
        raise UserError(f"{place_name(publisher, placement)} is serving no experiment")
    phase = plan.phase
    print(INTERLEAVED if phase.is_interleaved else phase.variants[Split(phase).assign(reader)].name)


def _change(
    folder: Path | None,
    config: Path | None,
    publisher: str,
    placement: str,
    step: Callable[["Phase"], "Phase"],
) -> None:
    from readnext.storage.mongo.experiments import ExperimentStore, read_plan
    from readnext.storage.mongo.placements import PlacementStore

    with open_stores(settings := load_settings(folder, config)) as stores:
        experiments, own = ExperimentStore(stores.mongo), settings.of(publisher)
        placements = PlacementStore(stores).of(publisher, own)
        if not experiments.latest(publisher, placement).specs:  # one that was removed can still be reset
            placements.named(placement)
        number = (phase := experiments.change(publisher, "command line", step, placement)).number
        if not any("models" in member.duties for member in stores.registry.members()):
            print(f"Phase {number} is logged, and will begin once readnext runs.")
            return
        if publisher not in stores.streams.clocks():
            print(
                f"Phase {number} is logged. It will begin with the first message of publisher {publisher!r}."
            )
            return
        give_up = time.monotonic() + _WAIT_SECONDS
        while not ((plan := read_plan(stores.redis, publisher, placement)) and plan.phase.number >= number):
            if time.monotonic() > give_up:
                print(f"Phase {number} is logged, and will begin once its models have caught up.")
                return
            time.sleep(0.05)
    specs = [variant.recommender for variant in phase.variants if variant.weight] or phase.specs
    served = " and ".join(specs or [own.specs(placements.get(placement, placements[_DEFAULT]))[0]])
    print(f"Phase {number} has begun, serving {served}.")
