"""Which recommenders an evaluation runs."""

from collections.abc import Mapping
from contextlib import suppress

from readnext.catalogue.cards import NEWEST
from readnext.errors import UserError
from readnext.evaluation.config import ALL, EvaluationConfig
from readnext.feed import sources
from readnext.feed.messages import Article, Click, PageMessage
from readnext.recommenders import registry
from readnext.recommenders.base import Chain, Recommender

NOT_INSTALLED = "not installed"


def choose(
    config: EvaluationConfig, notes: list[str], objects: Mapping[str, Recommender]
) -> tuple[dict[str, Chain], dict[str, str]]:
    """The chains to run, and the reasons why `all` leaves the others out.

    `objects` has the recommenders that are not to be found by their names.
    """
    specs = [
        spec for given in config.recommenders for spec in (registry.names() if given == ALL else [given])
    ]
    chains = {spec: chain_for(spec, objects) for spec in config.recommenders if spec != ALL}
    needs, skipped = {}, {}
    for name in specs:
        with suppress(UserError):  # told below
            needs[name] = "" if name in chains else registry.find(name).needs
    missing = _missing_inputs(config, set(needs.values()) - {""})
    for name in specs:
        if needs.get(name) in missing:
            skipped[name] = f"no {needs[name]}"
            continue
        try:
            chains[name] = registry.chain_for(name)
        except UserError as error:
            skipped[name] = NOT_INSTALLED
            notes.append(f"{name}: {error}")
    return {spec: chains[spec] for spec in specs if spec in chains}, skipped


def chain_for(name: str, objects: Mapping[str, Recommender]) -> Chain:
    if name not in objects:
        registry.import_class(name)
        return registry.chain_for(name)
    (recommender := objects[name]).prepare()
    fallback = (link for link in dict.fromkeys((*recommender.fallback, NEWEST)) if link != name)
    return [(name, recommender), *((link, registry.create(link)) for link in fallback)]


def _missing_inputs(config: EvaluationConfig, needs: set[str]) -> set[str]:
    """Those of the inputs that the log never gives."""
    for message in sources.read(config.data, config, lambda _: None) if needs else ():
        if isinstance(message, Article):
            given: dict[str, object] = {"text": message.title or message.text}
        elif isinstance(message, PageMessage):
            given = {"regions": message.region, "clicks": isinstance(message, Click)}
        else:
            continue
        given |= {"keywords": message.keywords, "categories": message.categories}
        needs = {need for need in needs if not given.get(need)}
        if not needs:
            break
    return needs
