"""The reader's client for multi-publisher filtering."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from platformdirs import user_data_path

from readnext.cli.output import writing
from readnext.errors import UserError
from readnext.feed.markup import printable

if TYPE_CHECKING:
    from readnext.client.reader import Interest

commands = typer.Typer()
client = typer.Typer(
    help="Follow publishers with a profile that stays on your machine.", no_args_is_help=True
)
commands.add_typer(client, name="filter")

_HOME = user_data_path("readnext") / "filter"

Home = Annotated[Path, typer.Option("--dir", help="The folder of your profile. Use one for each interest.")]
Numbers = Annotated[list[int], typer.Argument(help="As `poll` and `list` show them.")]


@client.command()
def subscribe(
    urls: Annotated[list[str], typer.Argument(help="Publishers, as in https://news.example/filter/1.")],
    words: Annotated[str | None, typer.Option(help="Your public profile. Needed the first time.")] = None,
    threshold: Annotated[str | None, typer.Option(help="lauto, bauto or fixed. [default: lauto]")] = None,
    home: Home = _HOME,
) -> None:
    """Register your public profile with publishers."""
    from readnext.client.reader import Interest, opened
    from readnext.client.remote import Remote

    urls = [url.rstrip("/") for url in urls]

    def begin() -> Interest:
        if not words:
            raise UserError('give a few words that publishers may know, as in --words "coffee prices"')
        return Interest.begin(words, Remote(urls[0]).background(), threshold or "lauto")

    with opened(home, begin) as interest:
        kind = type(interest.filter.threshold).__name__.lower()
        if words not in (None, interest.words) or threshold not in (None, kind):
            raise UserError(f"{home} holds the profile {interest.words!r} ({kind}): choose another --dir")
        for url in urls:
            if url not in interest.tickets:
                interest.subscribe(url)
            print(f"Subscribed to {url}")


@client.command()
def unsubscribe(url: str, home: Home = _HOME) -> None:
    """Have a publisher delete your public profile."""
    from readnext.client.reader import opened

    with opened(home) as interest:
        interest.unsubscribe(url.rstrip("/"))


@client.command()
def poll(home: Home = _HOME) -> None:
    """Judge the sketches of new articles, and fetch and list those accepted."""
    from readnext.client.reader import opened

    failures: list[UserError] = []
    with opened(home) as interest:
        _list(interest, interest.poll(failures.append))
    if failures:
        raise UserError("; ".join(map(str, failures)))


@client.command("list")
def list_accepted(home: Home = _HOME) -> None:
    """List the accepted articles that you have yet to like or dislike."""
    from readnext.client.reader import opened

    with opened(home) as interest:
        _list(interest, (number for number, each in interest.accepted.items() if each.is_liked is None))


@client.command()
def read(number: int, home: Home = _HOME) -> None:
    """Print an accepted article."""
    from readnext.client.reader import opened

    with opened(home) as interest:
        article = interest.find(number).article
        print(*map(printable, [*article.text.splitlines(), article.url]), sep="\n")


@client.command()
def like(numbers: Numbers, home: Home = _HOME) -> None:
    """Teach your private profile that these articles were relevant."""
    _judge(home, numbers, True)


@client.command()
def dislike(numbers: Numbers, home: Home = _HOME) -> None:
    """Say that these articles were not relevant, which raises your threshold."""
    _judge(home, numbers, False)


@client.command()
def status(home: Home = _HOME) -> None:
    """Show your publishers, both profiles and the threshold."""
    from readnext.client.reader import opened

    with opened(home) as interest:
        terms = ", ".join(f"{term} {p:.3f}" for term, p in interest.filter.profile.model().items())
        print(f"Publishers: {', '.join(interest.tickets) or 'none'}")
        print(f"Public profile: {interest.words}")
        print(f"Private profile: {terms}")
        print(f"Threshold: {interest.filter.threshold.value:.2f}")
        print(f"Sketches: {max(interest.accepted, default=0):,} accepted, {interest.rejected:,} rejected")


@client.command()
def background(
    corpus: Annotated[list[Path], typer.Argument(help="Text with an article a line, or .jsonl with `text`.")],
    output: Annotated[Path, typer.Option(help="The file that publishers name as filter_background.")],
    language: Annotated[str | None, typer.Option(help="An ISO 639-1 code.")] = None,
) -> None:
    """For publishers: make the background model that all sides are to share, from a public corpus."""
    from readnext.client.background_model import background_of

    with writing(output, corpus) as file:
        shared = background_of(corpus, language)
        file.write(shared.pack())
    print(f"{output}: {len(shared.model.counts):,} terms from {shared.model.documents:,} articles")


def _judge(home: Path, numbers: list[int], is_liked: bool) -> None:
    from readnext.client.reader import opened

    with opened(home) as interest:
        for number in numbers:
            interest.judge(number, is_liked)


def _list(interest: "Interest", numbers: Iterable[int]) -> None:

    for number in numbers:
        article = interest.accepted[number].article
        print(f"{number:4}  {printable(article.title)}  {printable(article.url)}".rstrip())
