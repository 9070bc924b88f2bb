import pytest

from readnext.feed import links


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("https://news.example/a?utm_source=rss&utm_medium=feed", "https://news.example/a"),
        (
            "https://news.example/?p=1&UTM_Source=rss&q=a%20b#post-3",
            "https://news.example/?p=1&q=a%20b#post-3",
        ),
        ("https://news.example/a?at_medium=RSS#xtor=RSS-3208", "https://news.example/a"),
        ("https://news.example/a#ref=rss", "https://news.example/a"),
        ("/a?partner=rss&source=rss_news&rss=1&feedType=RSS", "/a"),
    ],
)
def test_a_readers_link_has_no_campaign_or_feed_tags(given, expected):
    assert links.for_readers(given) == expected


@pytest.mark.parametrize("url", ["", "/a?ref=1234&source=feedback&rss=77", "https://news.example/#/a?b=1&&c"])
def test_any_other_link_stays_as_it_is(url):
    assert links.for_readers(url) == url
