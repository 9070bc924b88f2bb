from typing import TYPE_CHECKING

import typer

from readnext.cli.options import AsJson, Config, Dir, load_settings
from readnext.cli.output import print_json, print_table
from readnext.errors import UserError, summary

if TYPE_CHECKING:
    from readnext.storage.health import Health

commands = typer.Typer()


@commands.command()
def status(folder: Dir = None, config: Config = None, as_json: AsJson = False) -> None:
    """Show what runs, how far behind it is, and the platform's error notifications."""

    from readnext.storage import health
    from readnext.storage.connect import OUTAGES
    from readnext.storage.redis import admission
    from readnext.storage.redis.service_registry import proxy_warning
    from readnext.storage.stores import Stores

    settings = load_settings(folder, config)
    with Stores(settings.redis, settings.mongodb) as stores:
        try:
            found = health.check(stores, settings.recommenders_of)
        except OUTAGES as error:
            if settings.redis_url:
                raise UserError(f"Redis does not answer: {error}") from None
            raise UserError(
                f"nothing is running in {settings.dir}: start `readnext up`, or name its --dir"
            ) from None
    if as_json:
        print_json(found)
        return
    members = [
        (
            m.role,
            ", ".join(m.duties),
            f"{m.host}:{m.pid}",
            ", ".join(f"{k} {n:,}" for k, n in m.figures.items()),
        )
        for m in found.members
    ]
    print_table(("Part", "Duties", "Process", "Since it started"), members)
    publishers = {each.publisher for each in found.lists} | {publisher for publisher, _ in found.missing}
    rows = (_lists_row(publisher, found) for publisher in sorted(publishers - {""}))
    print_table(("Publisher", "Lists", "Oldest", "Behind"), rows)
    for problem in found.shard_problems:
        print(f"{problem}. Its publishers are left out here.")
    if found.sampling:
        print(f"Short of CPU, and learning from a sample of readers: {summary(found.sampling, 20)}.")
    if refused := list(map(repr, found.turned_away)):
        print(
            f"A publisher whose partition is full gets no lists: {summary(refused, 20)}. {admission.REMEDY}"
        )
    if warning := proxy_warning(found.members):
        print(warning)
    if found.archived is None:
        print(f"Archive: MongoDB does not answer; behind by {found.archive_lag:.1f} s")
        return
    print(f"Archive: {found.archived:,} messages and replies, behind by {found.archive_lag:.1f} s")
    if found.unreadable:
        print(f"Set aside as unreadable: {found.unreadable:,}")
    codes = ", ".join(f"code {code!r}: {count:,}" for code, count in found.errors.items())
    print(f"Error notifications: {sum(found.errors.values()):,}" + (f" ({codes})" if codes else ""))


def _lists_row(publisher: str, found: "Health") -> tuple[str, ...]:
    lists = [each for each in found.lists if each.publisher == publisher]
    behind = [f"{owner} is missing" for whose, owner in found.missing if whose == publisher]
    behind += [f"{each.owner} by {each.lag:.1f} s" for each in lists if each.lag >= 1]
    oldest = f"{max(each.age for each in lists):.1f} s" if lists else ""
    return publisher, " ".join(each.owner for each in lists), oldest, ", ".join(behind) or "none"


@commands.command()
def doctor(folder: Dir = None, config: Config = None, as_json: AsJson = False) -> None:
    """Check each setting and service, and say what to do. Exits with 1 if there is a problem."""

    from readnext.operations.doctor import Finding, examine

    findings = []
    try:
        for finding in examine(load_settings(folder, config)):
            findings.append(finding)
    except UserError as error:
        findings.append(Finding("problem", "Settings", str(error), "Correct the file or the variable."))
    if as_json:
        print_json(findings)
    for finding in () if as_json else findings:
        print(f"{finding.level:8} {finding.subject}: {finding.text}")
        if finding.remedy:
            print(f"{'':8} -> {finding.remedy}")
    raise typer.Exit(any(finding.level == "problem" for finding in findings))
