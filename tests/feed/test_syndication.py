import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from readnext.errors import UserError
from readnext.feed import links, syndication
from readnext.feed.messages import Article

RSS = """<?xml version="1.0" encoding="iso-8859-1"?>
<rss version="2.0" xmlns:dc="http://purl.org/dc/elements/1.1/"><channel><title>News</title>
<item><title>Grüße &amp; x &lt; y</title><link>/a?utm_source=rss</link><guid isPermaLink="false">g-1</guid>
<description><![CDATA[<p>One</p><p>t<b>wo</b></p><script>x()</script>]]></description>
<pubDate>Fri, 01 Jan 2021 01:00:00 +0100</pubDate><category>Sport</category><dc:creator>Desk</dc:creator>
<enclosure url="/a.mp3" type="audio/mpeg"/><enclosure url="/a.jpg" type="image/jpeg"/></item>
<item><title>Not a web link</title><link>javascript:alert(1)</link></item>
<item><link>/no-headline</link></item>
</channel></rss>""".encode("latin-1")

ATOM = """<feed xmlns="http://www.w3.org/2005/Atom"><title>News</title>
<entry><id>g-1</id><title type="text">Grüße &amp; x &lt; y</title><link href="/a?utm_source=rss"/>
<link rel="enclosure" type="image/jpeg" href="/a.jpg"/><updated>2021-01-01T00:00:00Z</updated>
<content type="html">&lt;p>One&lt;/p>two</content><category term="Sport"/><author><name>Desk</name></author>
</entry></feed>""".encode()

ITEM = {"id": "g-1", "title": "Grüße & x < y", "url": "/a?utm_source=rss", "content_html": "One<br>two"}
ITEM |= {"image": "/a.jpg", "date_published": "2021-01-01T00:00:00Z", "tags": ["Sport"]}
JSON = json.dumps({"items": [ITEM | {"authors": [{"name": "Desk"}]}, {"id": 2}]}).encode()


def read(content, by_guid=False):
    return syndication.articles("p", "https://news.example/feed", content, "", by_guid)


@pytest.mark.parametrize("content", [RSS, ATOM, JSON], ids=["rss", "atom", "json"])
def test_each_format_gives_the_same_article(content):
    [article] = read(content)
    assert len(article.feed_keys) == 1
    assert [article] == [
        Article(
            "p",
            id="news.example/a",
            title="Grüße & x < y",
            text="One two",
            url="https://news.example/a?utm_source=rss",
            image="https://news.example/a.jpg",
            created_at=1_609_459_200_000,
            categories=("Sport",),
            author="Desk",
            source="rss",
            aliases=("g-1",),
            feed_keys=article.feed_keys,
        )
    ]
    assert read(content, by_guid=True)[0].id == "g-1"


@pytest.mark.parametrize("content", [b"", b"<html><p>Hello", b"{}", b'{"items": [', b"<rss><channel><it"])
def test_what_is_no_feed_is_refused(content):
    with pytest.raises(UserError):
        read(content)


@pytest.mark.parametrize("entity", ["xD800", "9" * 20, "9" * 5000], ids=["surrogate", "large", "absurd"])
def test_an_impossible_entity_is_dropped_or_refused(entity):
    for content in (RSS, JSON):
        with suppress(UserError):
            (article,) = read(content.replace(b"One", f"&#{entity};".encode()))
            assert article.text.encode().endswith(b"two")


def test_a_feed_cannot_make_us_read_a_file(tmp_path):
    (file := tmp_path / "secret").write_bytes(b"hidden")
    entity = f'<!DOCTYPE rss [<!ENTITY x SYSTEM "{file.as_uri()}">]>'
    feed = (
        f'{entity}<rss version="2.0"><channel><item><title>a&x;</title><link>/a</link></item></channel></rss>'
    )
    assert "hidden" not in read(feed.encode())[0].title
    file.write_bytes(RSS)
    with pytest.raises(UserError):
        read(bytes(file))


@given(st.sampled_from([RSS, ATOM, JSON]), st.integers(0, 700), st.integers(0, 40), st.binary(max_size=6))
def test_a_damaged_feed_is_read_or_refused(content, at, length, junk):
    try:
        found = read(content[:at] + junk + content[at + length :])
    except UserError:
        return
    assert all(article.id and article.title and links.is_web(article.url) for article in found)


@pytest.mark.parametrize(
    ("name", "id"),
    [
        ("b-1", "b-1"),
        ("HTTPS://WWW.News.example/Ab/?utm_medium=x&p=1&fbclid=2#top", "news.example/Ab?p=1"),
        ("http://news.example/grüße", "news.example/gr%C3%BC%C3%9Fe"),
        ("http://news.example/gr%c3%bc%c3%9fe", "news.example/gr%C3%BC%C3%9Fe"),
        ("https://news.example/#/story/1", "news.example#/story/1"),
    ],
)
def test_an_address_becomes_an_id(name, id):
    assert links.article_id(name) == id == links.article_id(id)


def test_long_addresses_stay_apart():
    ids = {links.article_id(f"https://news.example/{'a' * 300}{n}") for n in range(2)}
    assert [len(id) for id in ids] == [200, 200]
