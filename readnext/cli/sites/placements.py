"""Commands for placements."""

from typing import TYPE_CHECKING, Annotated

import typer

from readnext.cli.options import AsJson, Config, Dir, load_settings, new_or_old, open_stores, option
from readnext.cli.output import print_json, print_table, remark

if TYPE_CHECKING:
    from readnext.settings import PublisherSettings
    from readnext.storage.stores import Stores

commands = typer.Typer()
placement = typer.Typer(
    help="Give a publisher further lists, each with its own recommender and filters.", no_args_is_help=True
)
commands.add_typer(placement, name="placement")


@placement.command("set")
def set_placement(
    publisher: str,
    name: str,
    recommender: Annotated[str | None, option("--recommender", "SPEC", "[default: the publisher's]")] = None,
    fallback: Annotated[
        list[str] | None, option("--fallback", "SPEC", "Who fills a short list. Repeat it.")
    ] = None,
    filters: Annotated[
        list[str] | None,
        option("--filter", "NAME:VALUE", "As in language:de|en or -paywall:true. Repeat it."),
    ] = None,
    max_age: Annotated[str | None, option("--max-age", "DURATION", "As in 36h or 7d.")] = None,
    widgets: Annotated[
        list[str] | None, option("--widget", "ID", "An ORP widget that gets it. Repeat it.")
    ] = None,
    diversity: Annotated[str | None, option("--diversity", "LEVEL", "From 0 to 1.")] = None,
    folder: Dir = None,
    config: Config = None,
) -> None:
    """Make a placement, or change some of its settings. An empty value takes a setting away."""
    from readnext.storage.mongo.placements import PlacementStore

    lists = {"fallback": fallback, "filter": filters, "widgets": widgets}
    given = {"recommender": recommender, "max_age": max_age, "diversity": diversity}
    values = {key: value for key, value in given.items() if value is not None}
    settings = new_or_old(load_settings(folder, config))
    own = settings.of(publisher)
    with open_stores(settings, create=True) as stores:
        store = PlacementStore(stores)
        store.change(
            publisher, own, name, values | {key: [*filter(None, each)] for key, each in lists.items() if each}
        )
        _print(stores, publisher, own)
        _warn_of_idle_filters(stores, publisher, store.of(publisher, own)[name].filter)


@placement.command()
def remove(publisher: str, name: str, folder: Dir = None, config: Config = None) -> None:
    """Remove a placement, and its rules."""
    from readnext.storage.mongo.placements import PlacementStore

    settings = load_settings(folder, config)
    own = settings.of(publisher)
    with open_stores(settings) as stores:
        PlacementStore(stores).remove(publisher, own, name)
        _print(stores, publisher, own)


@placement.command("list")
def list_placements(
    publisher: str, folder: Dir = None, config: Config = None, as_json: AsJson = False
) -> None:
    """List a publisher's placements."""
    from readnext.storage.mongo.placements import PlacementStore

    settings = load_settings(folder, config)
    own = settings.of(publisher)
    with open_stores(settings) as stores:
        if as_json:
            print_json(dict(PlacementStore(stores).of(publisher, own)))
        else:
            _print(stores, publisher, own)


def _print(stores: "Stores", publisher: str, own: "PublisherSettings") -> None:
    from readnext.storage.mongo.placements import PlacementStore

    store = PlacementStore(stores)
    placements, serving = store.of(publisher, own), store.serving(publisher)
    rows = (
        (
            name,
            serving.get(name) or own.specs(each)[0],
            each.describe(),
            "yes" if name in own.placements else "",
        )
        for name, each in placements.items()
    )
    print_table(("Placement", "Recommender", "Other settings", "In the settings file"), rows)


def _warn_of_idle_filters(stores: "Stores", publisher: str, texts: tuple[str, ...]) -> None:
    """A misspelt -paywall:true would keep nothing out, and nothing else would say so."""
    from readnext.catalogue import filters
    from readnext.durations import NEVER
    from readnext.storage.redis import lists

    if texts and (cards := lists.read_state(stores.redis, publisher, with_models=False).cards):
        for text, clause in zip(texts, filters.parse(texts), strict=True):
            if not any(cards.newest(NEVER, None, (filters.Clause(clause.terms),))):
                remark(f"The filter is set, but no article has {text.removeprefix('-')} yet")
