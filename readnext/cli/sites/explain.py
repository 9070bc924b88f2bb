"""The command that says why a reader gets the list that they do."""

from typing import TYPE_CHECKING, Annotated

import typer

from readnext.cli.options import AsJson, Config, Dir, load_settings, open_stores, option
from readnext.cli.output import print_json, print_table
from readnext.errors import UserError, unknown

if TYPE_CHECKING:
    from readnext.feed.messages import Request
    from readnext.serving.explanation import Explanation, Listed
    from readnext.settings import Settings
    from readnext.storage.stores import Stores

commands = typer.Typer()

Context = Annotated[str | None, typer.Option(help="The request's, as the feed would give it.")]

_NOTABLE_GAIN = 0.05


@commands.command()
def explain(
    publisher: Annotated[str, typer.Option(help="The publisher's id.")],
    reader: Annotated[str | None, typer.Option(help="The reader's id. [default: an unknown reader]")] = None,
    article: Annotated[str | None, typer.Option(help="The article being read.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=100, help="How many to list.")] = 6,
    region: Context = None,
    device: Context = None,
    os: Context = None,
    referrer: Context = None,
    widget: Context = None,
    placement: Annotated[str | None, typer.Option(help="[default: the widget's, or the default one]")] = None,
    filters: Annotated[list[str] | None, option("--filter", "NAME:VALUE", "As in a call. Repeat it.")] = None,
    recommender: Annotated[
        str | None, typer.Option(help="Any that is running. [default: the one that serves this reader]")
    ] = None,
    folder: Dir = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Show the list that a reader would get now, what raised each entry, and what was filtered out."""
    import msgspec

    from readnext.feed.links import article_id
    from readnext.feed.messages import Request

    settings = load_settings(folder, config)
    article = article and article_id(article)
    request = Request(publisher, 0, True, reader, article, region, device, os, referrer, widget, limit=limit)
    request.placement, request.filters = placement, tuple(filters or ())
    with open_stores(settings) as stores:
        found = _look(stores, settings, request, recommender)
    if as_json:
        print_json(found)
        return
    print(f"Recommender: {found.recommender}. Articles in the reader's history: {found.articles_read}.\n")
    print_table(
        ["Slot", "Article", "Headline", "Filled by", "Chance", "Raised by", "Lowered by"],
        (_row(slot, entry) for slot, entry in enumerate(found.listed, 1)),
    )
    if found.filtered:
        print_table(["Filtered out", "Headline", "Why"], map(msgspec.structs.astuple, found.filtered))
    else:
        print("Nothing was filtered out.")


def _look(stores: "Stores", settings: "Settings", request: "Request", spec: str | None) -> "Explanation":
    """Asks as a gateway would, but leaves no trace."""
    from readnext.catalogue import filters
    from readnext.experiments.phases import WITHOUT_LIST, Split
    from readnext.recommenders import registry
    from readnext.serving import explanation
    from readnext.serving.placements import Placements
    from readnext.storage.redis import lists

    publisher, own = request.publisher, settings.of(request.publisher)
    state = lists.read_state(stores.redis, publisher)
    if not (cards := state.cards):
        if stores.archive.last_received(publisher):
            raise UserError(
                f"publisher {publisher} has no lists yet: they are made while `readnext up` runs, "
                "and `readnext status` shows how far they are"
            )
        raise unknown(
            "publisher",
            publisher,
            {each.publisher for each in lists.statuses(stores.redis)} - {"", publisher},
        )
    filters.check(request.filters)
    placements = Placements(own.placements, state.placements)
    request.placement = request.placement or placements.by_widget.get(request.widget or "")
    usual, fallback = own.specs(placement := placements.named(request.placement))
    if spec is None and (phase := state.phase_at(request.placement)) and phase.specs:
        if phase.variants and phase.is_interleaved:
            raise UserError(f"each list interleaves {' and '.join(phase.specs)}: name one with --recommender")
        spec = phase.specs[Split(phase).assign(request.reader or "")]
        if spec in WITHOUT_LIST:
            raise UserError(f"this reader gets {spec}, and so no list of ours: name a --recommender")
    chain = registry.chain_for(spec or usual, fallback)
    if spec and not state.models.keys() >= set(registry.with_models(chain[:1])):
        raise UserError(f"{spec} is not running for publisher {publisher}, so it has no lists to explain")
    request.article = cards.resolve(request.article or "") or request.article
    known = lists.read_reader(stores.redis, publisher, request.reader, stores.registry.now(), request.article)
    request.time = known.time
    if card := cards.get(request.article or ""):
        request.categories = card.categories
    return explanation.explain(request, known.history, known.notes, chain, state, own.max_age, placement)


def _row(slot: int, entry: "Listed") -> list[object]:
    gains = sorted(entry.gains.items(), key=lambda item: -abs(item[1]))
    raised, lowered = (
        ", ".join(f"{group} {gain:+.1f}" for group, gain in gains if sign * gain >= _NOTABLE_GAIN)
        for sign in (1, -1)
    )
    chance = "" if entry.chance is None else f"{entry.chance:.1%}"
    return [slot, entry.article, entry.title, entry.filled_by, chance, entry.remark or raised, lowered]
