"""The same 60 page views, as each tool and data set writes them."""

import pytest

from readnext.catalogue.catalogue import Catalogue
from readnext.errors import UserError
from readnext.evaluation.config import EvaluationConfig
from readnext.evaluation.run import evaluate
from readnext.feed.messages import Article
from tests.feed.tables.reading import CASES, Read

POSITIONS = {"reader": "1", "article": "2", "time": "4"}


def pattern(read):
    """The views, with readers and articles numbered as they appear."""
    readers, articles = {}, {}
    return [
        (readers.setdefault(reader, len(readers)), articles.setdefault(article, len(articles)), time)
        for reader, article, time in read.views
    ]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in ("views.csv", "read-time.csv", "ga4.csv", "mixed-events.csv", "paths.csv")),
        *((name, {}) for name in ("tracking-tags.csv", "adressa.jsonl", "ga4_bigquery.jsonl", "access.log")),
        *(
            (name, {})
            for name in ("matomo_visits.csv", "ebnerd-history.parquet", "mind-behaviors.tsv", "u.data")
        ),
        ("matomo_visits.csv", {"encoding": "utf-16"}),
        ("mind-behaviors.tsv", {"articles": CASES / "mind-news.tsv"}),
        ("u.data", {"columns": POSITIONS}),
        ("u.data", {"columns": {"time": "4"}}),
    ],
)
def test_every_shape_gives_the_same_views_and_figures(name, options):
    assert pattern(Read(CASES / name, **options)) == pattern(Read(CASES / "views.csv"))
    result = evaluate(EvaluationConfig(data=[CASES / name], recommenders=["read-next"], **options))
    assert (result.overall.scored_requests, result.overall.readers, result.overall.articles) == (45, 15, 9)
    assert (result.input.views, result.input.readers, result.input.articles) == (60, 15, 9)


def test_mind_news_is_told_from_its_behaviours():
    read = Read(CASES / "mind-news.tsv", CASES / "mind-behaviors.tsv")
    first = read.articles[0]
    assert (first.id, first.title, first.text, first.categories) == (
        "N11",
        "Council budget",
        "A teaser.",
        ("news",),
    )
    with pytest.raises(UserError, match="give it as --articles"):
        Read(CASES / "mind-news.tsv")


def test_paths_join_the_articles_of_a_feed():
    catalogue, ids = (
        Catalogue(),
        [f"news.example/local/{name}" for name in ("council-budget", "storm-warning")],
    )
    for id in ids:
        catalogue.add_update(Article("1", 1, id=id, url=f"https://{id}/", title=id, source="rss"))
    paths, links = Read(CASES / "paths.csv").viewed, Read(CASES / "views.csv").viewed
    assert [catalogue.resolve(path) for path in paths] == [link if link in ids else None for link in links]


def test_neither_a_missing_page_nor_a_private_link_is_a_view():
    read = Read(CASES / "all-pages.csv")
    assert set(read.viewed) == {"news.example/local/harbour-reopens", "news.example/sport"}
    assert read.left_out == {"failed or redirected requests": 4, "of the front page or a private link": 8}
