"""Which recommenders an evaluation runs."""

from contextlib import suppress

from readnext.errors import UserError
from readnext.evaluation.config import ALL, EvaluationConfig
from readnext.feed import sources
from readnext.feed.messages import Article, Click, PageMessage
from readnext.recommenders import registry
from readnext.recommenders.base import Chain

NOT_INSTALLED = "not installed"


def choose(job: EvaluationConfig, notes: list[str]) -> tuple[dict[str, Chain], dict[str, str]]:
    """The chains to run, and the reasons why `all` leaves the others out."""
    specs = [spec for given in job.recommenders for spec in (registry.names() if given == ALL else [given])]
    chains = {spec: registry.chain_for(spec) for spec in job.recommenders if spec != ALL}
    needs, skipped = {}, {}
    for name in specs:
        with suppress(UserError):  # told below
            needs[name] = "" if name in chains else registry.find(name).needs
    lacking = _lacking(job, set(needs.values()) - {""})
    for name in specs:
        if needs.get(name) in lacking:
            skipped[name] = f"no {needs[name]}"
            continue
        try:
            chains[name] = registry.chain_for(name)
        except UserError as error:
            skipped[name] = NOT_INSTALLED
            notes.append(f"{name}: {error}")
    return {spec: chains[spec] for spec in specs if spec in chains}, skipped


def _lacking(job: EvaluationConfig, needs: set[str]) -> set[str]:
    """Those of the inputs that the log never gives."""
    for message in sources.read(job.data, job, lambda _: None) if needs else ():
        if isinstance(message, Article):
            if message.title or message.text:
                needs.discard("text")
        elif isinstance(message, PageMessage):
            if message.region:
                needs.discard("regions")
            if isinstance(message, Click):
                needs.discard("clicks")
        else:
            continue
        if message.keywords:
            needs.discard("keywords")
        if message.categories:
            needs.discard("categories")
        if not needs:
            break
    return needs
