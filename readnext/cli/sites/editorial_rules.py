"""Commands for editorial rules."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from readnext.cli.options import AsJson, Config, Dir, load_settings, open_stores
from readnext.cli.output import print_json, print_table, remark
from readnext.durations import Duration
from readnext.errors import UserError, unknown

if TYPE_CHECKING:
    from readnext.storage.mongo.editorial import RuleStore
    from readnext.storage.stores import Stores

commands = typer.Typer()
rule = typer.Typer(help="Pin, block and cap what a publisher's replies hold.", no_args_is_help=True)
commands.add_typer(rule, name="rule")

_ARTICLE = "Its id, or its web address if that serves as its id."
_Placement = Annotated[str, typer.Option(metavar="NAME", help="Only in this placement. [default: in all]")]


@contextmanager
def _changing(
    publisher: str,
    placement: str,
    folder: Path | None,
    config: Path | None,
    article: str | None = None,
    category: str | None = None,
    is_removal: bool = False,
) -> Iterator["RuleStore"]:
    """Ends by printing the rules in force, and whether the article or category named is unknown."""
    from readnext.storage.mongo.editorial import RuleStore, describe
    from readnext.storage.mongo.placements import PlacementStore

    with open_stores(settings := load_settings(folder, config)) as stores:
        if not is_removal:  # a rule may outlast a placement that was taken out of the settings
            PlacementStore(stores).of(publisher, settings.of(publisher)).named(placement)
        yield (editorial := RuleStore(stores, placement))
        rows = [(each.kind, each.subject, describe(each)) for each in editorial.rules(publisher)]
        if reason := (article or category) and _why_no_match(stores, publisher, article, category):
            remark(f"The rule is set, but matches nothing yet: {reason}")
    if rows:
        print_table(("Rule", "Of", "Effect"), rows)
    else:
        print(f"{publisher} has no editorial rules.")


def _why_no_match(stores: "Stores", publisher: str, article: str | None, category: str | None) -> str:
    from readnext.catalogue.filters import category_term
    from readnext.storage.redis import lists

    cards = lists.read_state(stores.redis, publisher, with_models=False).cards
    if not cards:
        return f"no article of publisher {publisher!r} is known"
    if article:
        return "" if cards.resolve(article) else f"the article {article!r} is not known"
    known = {name for card in cards.values() for name in card.categories}
    is_known = category_term(category or "") in map(category_term, known)
    return "" if is_known else f"{unknown('category', str(category), known)!s:.500}"


@rule.command()
def pin(
    publisher: str,
    article: Annotated[str, typer.Argument(help=_ARTICLE)],
    length: Annotated[str, typer.Option("--for", metavar="DURATION", help="As in 90m, 6h or 2d.")] = "24h",
    placement: _Placement = "",
    folder: Dir = None,
    config: Config = None,
) -> None:
    """List an article first for a time, to everyone who has not read it."""
    with _changing(publisher, placement, folder, config, article) as editorial:
        editorial.pin(publisher, article, Duration.parse(length))


@rule.command()
def block(
    publisher: str,
    article: Annotated[str | None, typer.Argument(help=_ARTICLE)] = None,
    category: Annotated[str | None, typer.Option(help="A whole category instead.")] = None,
    placement: _Placement = "",
    folder: Dir = None,
    config: Config = None,
) -> None:
    """Never recommend an article, or a category."""
    if (article is None) == (category is None):
        raise UserError("name either an article or a --category")
    with _changing(publisher, placement, folder, config, article, category) as editorial:
        if article is None:
            editorial.block_category(publisher, category or "")
        else:
            editorial.block_article(publisher, article)


@rule.command()
def max_age(
    publisher: str,
    age: Annotated[str, typer.Argument(help="As in 36h or 7d.")],
    placement: _Placement = "",
    folder: Dir = None,
    config: Config = None,
) -> None:
    """Recommend nothing older than this."""
    with _changing(publisher, placement, folder, config) as editorial:
        editorial.set_max_age(publisher, Duration.parse(age))


@rule.command()
def cap(
    publisher: str,
    count: int,
    category: Annotated[str, typer.Option(help="Only this category. [default: each one]")] = "",
    placement: _Placement = "",
    folder: Dir = None,
    config: Config = None,
) -> None:
    """Allow a list only so many articles of one category."""
    with _changing(publisher, placement, folder, config, category=category) as editorial:
        editorial.cap(publisher, count, category)


@rule.command()
def remove(
    publisher: str,
    kind: Annotated[str, typer.Argument(help="pin, block-article, block-category, max-age or cap.")],
    subject: Annotated[str, typer.Argument(help="The rule's article or category, if it has one.")] = "",
    placement: _Placement = "",
    folder: Dir = None,
    config: Config = None,
) -> None:
    """End a rule."""
    with _changing(publisher, placement, folder, config, is_removal=True) as editorial:
        editorial.remove(publisher, kind, subject)


@rule.command("list")
def list_rules(publisher: str, folder: Dir = None, config: Config = None, as_json: AsJson = False) -> None:
    """List the rules in force."""

    from readnext.storage.mongo.editorial import RuleStore

    if as_json:
        with open_stores(load_settings(folder, config)) as stores:
            print_json(RuleStore(stores).rules(publisher))
    else:
        with _changing(publisher, "", folder, config):
            pass
