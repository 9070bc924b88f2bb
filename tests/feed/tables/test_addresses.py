import pytest

from tests.feed.tables.reading import Read, T

PAGES = ["/a", "/b", "/c", "/d"]


@pytest.fixture
def viewed(write):
    def viewed(*paths, host="", **layout):
        rows = (f"r{n},{host}{path},{T + n}\n" for n, path in enumerate(paths))
        return [
            id.removeprefix("news.example")
            for id in Read(write(f"user,url,time\n{''.join(rows)}"), **layout).viewed
        ]

    return viewed


@pytest.mark.parametrize("host", ["", "https://www.news.example", "news.example"])
def test_tags_that_no_list_names_are_told_by_the_pages_that_are_viewed_without_them(viewed, host):
    tagged = ["/a/?ref=twitter", "/b?ref=twitter", "/c?ref=mail&sh=k1", "/d?sh=k2", "/e?sh=k3", "/a/amp/"]
    assert viewed(*PAGES, *tagged, "/?ref=twitter", host=host) == [*PAGES, *PAGES, "/e", "/a"]


@pytest.mark.parametrize(
    "paths",
    [
        ["/story?ref=101", "/story?ref=102"],
        ["/story", "/story?ref=101", "/story?ref=102"],
        ["/story", "/story?ref=ab", "/story?ref=cd"],
        ["/news", "/sport", "/news?id=1", "/news?id=2", "/sport?id=1", "/sport?id=2"],
        ["/news", "/sport", *["/news?s=ab", "/news?s=cd", "/sport?s=ef"] * 2],
        ["/?p=1", "/?p=2"],
    ],
)
def test_a_parameter_that_names_the_article_stays(viewed, paths):
    assert viewed(*paths) == paths


def test_one_name_may_be_a_tag_here_and_an_id_there(viewed):
    stories = ["/story?ref=101", "/story?ref=102"]
    assert viewed(*PAGES, *(f"{page}?ref=home" for page in PAGES), *stories) == [*PAGES, *PAGES, *stories]


def test_a_tag_goes_from_beside_an_id(viewed):
    stories = ["/story?id=1", "/story?id=2"]
    assert viewed(*stories, "/story?id=1&via=app", "/story?via=app&id=2") == stories * 2


def test_views_by_address_find_the_listed_articles_by_their_links(viewed, write):
    articles = write("id,url\n7,https://news.example/a/\n8,https://news.example/?p=8\n", "list.csv")
    assert viewed("/a?x=1", "/?p=8", "/b", articles=articles) == ["7", "8", "/b"]
    assert viewed("/a", "/?p=8", host="https://news.example", articles=articles) == ["7", "8"]


SITE = "https://news.example"


@pytest.mark.parametrize(
    ("header", "a", "b"),
    [("path", "/a", "/b"), ("url", f"{SITE}/a", f"{SITE}/b"), ("item,url", f"1,{SITE}/a", f"2,{SITE}/b")],
)
def test_the_previous_article_is_a_referrer_that_is_one_of_the_sites(write, header, a, b):
    referrers = [f"{SITE}/a/?utm_source=x", "http://www.news.example/a", "https://other.example/a"]
    referrers += [f"{SITE}/", f"{SITE}/b", "https://www.google.com/", "android-app://x/", "-", "x" * 3000]
    rows = [f"u,{a},{T},", *(f"u,{b},{T},{referrer}" for referrer in referrers)]
    first, *others = Read(write("\n".join([f"user,{header},time,referrer", *rows]))).requests
    assert [view.previous for view in others] == [first.article] * 2 + [None] * 7


def test_the_previous_article_may_be_given_by_id(write):
    read = Read(write(f"user,item,time,previous,referrer\n,2,{T},1.0,search\n,3,{T},,search\n"))
    assert [(view.previous, view.referrer) for view in read.requests] == [("1", "search"), (None, "search")]
