import gzip
import json
from contextlib import suppress
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from readnext.errors import UserError
from readnext.feed import links, syndication
from readnext.feed.messages import Article
from readnext.feed.syndication.dates import DateReader
from tests.catalogue.newsroom import CASES, rss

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


SITEMAP = (CASES / "sitemap-news.xml").read_bytes()


def contents(content, **settings):
    return syndication.read(syndication.Origin("p", "https://news.example/feed", **settings), content)


def read(content, **settings):
    return contents(content, **settings).articles


def utc(time):
    return time and f"{datetime.fromtimestamp(time / 1000, UTC):%F %R}"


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


@given(
    st.sampled_from([RSS, ATOM, JSON, SITEMAP]),
    st.integers(0, 700),
    st.integers(0, 40),
    st.binary(max_size=6),
)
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


def test_dates_are_read_as_written_and_without_a_zone_are_the_publishers():
    found = contents((CASES / "feed-dates.xml").read_bytes(), timezone="Asia/Shanghai")
    assert not found.left_out
    assert [utc(article.created_at) for article in found.articles] == [
        "2027-01-01 08:00",
        "2027-01-01 08:00",
        "2027-01-01 03:30",
        "2026-12-31 22:00",
        "2026-04-30 07:00",
        "2026-11-18 08:00",
        "2026-09-24 12:00",
        "2026-06-29 07:00",
        "2026-06-22 03:00",
    ]


@pytest.mark.parametrize(
    ("text", "zone", "expected"),
    [
        ("2026-06-22T11:00:00", "Europe/Berlin", "2026-06-22 09:00"),
        ("2026-06-22", "Europe/Berlin", "2026-06-21 22:00"),
        ("1782126000", "Europe/Berlin", "2026-06-22 11:00"),
        ("Mon, 22 Jun 2026 11:00:00 GMT", "Europe/London", "2026-06-22 11:00"),
        ("Mon, 22 Jun 2026 11:00:00 -0000", "Europe/Berlin", "2026-06-22 11:00"),
        ("Mon, 22 Jun 2026 11:00:00 +0200 (CEST)", "Europe/Berlin", "2026-06-22 09:00"),
        ("Tue, 02 Jun 26 11:00 EDT", "UTC", "2026-06-02 15:00"),
        ("Mon, 22 Jun 2026 11:00:00 CST", "UTC", "2026-06-22 17:00"),
        ("Mon, 22 Jun 2026 11:00:00 CST", "Asia/Shanghai", "2026-06-22 03:00"),
        ("Mon, 22 Jun 2026 11:00:00 IST", "Europe/Dublin", "2026-06-22 10:00"),
        ("Mon, 22 Jun 2026 11:00:00 Europe/Lisbon", "UTC", "2026-06-22 10:00"),
        ("June 22, 2026 3:00 PM ET", "UTC", "2026-06-22 19:00"),
        ("June 22, 2026 3:00 PM", "UTC", "2026-06-22 15:00"),
        ("mar, 03 nov 2026 09:00:00 +0100", "UTC", "2026-11-03 08:00"),
        ("Di, 02 Mär 2027 11:00:00 MEZ", "UTC", "2027-03-02 10:00"),
        ("Пн, 22 июн 2026 11:00:00 MSK", "UTC", "2026-06-22 08:00"),
        ("2026年6月2日 15:00", "Asia/Tokyo", "2026-06-02 06:00"),
        ("02.03.2026 10:00", "UTC", "2026-03-02 10:00"),
        ("22/06/2026 10:00", "UTC", "2026-06-22 10:00"),
        ("Tue, 06/02/2026 - 10:00", "UTC", "2026-06-02 10:00"),
        ("Mon, 21 Jul 1969 02:56:00 GMT", "UTC", "1970-01-01 00:00"),
        *((text, "UTC", None) for text in ("06/02/2026", "yesterday", "22 June", "11:00", "0000-00-00")),
        ("Mon, 22 Jun 2026 11:00:00 XYZ", "UTC", None),
    ],
)
def test_a_date_is_read_or_known_to_be_unreadable(text, zone, expected):
    assert utc(DateReader(ZoneInfo(zone)).read(text)) == expected


@pytest.mark.parametrize(
    "named",
    [
        "BST=1",
        "WAT=1",
        "WEST=1",
        "CEST=2",
        "EET=2",
        "MESZ=2",
        "SAST=2",
        "EAT=3",
        "EEST=3",
        "HKT=8",
        "SGT=8",
        "JST=9",
        "KST=9",
        "AEST=10",
        "NZST=12",
        "NZDT=13",
        "EST=-5",
        "MST=-7",
        "PST=-8",
        "PDT=-7",
        "BRT=-3",
    ],
)
def test_named_zones(named):
    name, hours = named.split("=")
    time = DateReader(UTC).read(f"Mon, 22 Jun 2026 14:00:00 {name}")
    assert utc(time) == f"2026-06-22 {14 - int(hours):02}:00"


def test_the_feeds_language_tells_which_month_is_meant():
    months = [utc(DateReader(UTC).read("5 listopada 2026", language))[5:7] for language in ("pl-PL", "hr")]
    assert months == ["11", "10"]
    assert DateReader(UTC).read("5 mai 2026", "xx")


def test_an_entry_with_an_unreadable_date_is_reported_and_not_taken_for_new():
    edited = '<updated xmlns="http://www.w3.org/2005/Atom">2026-06-22T11:00:00Z</updated>'
    soon = "<pubDate>soon</pubDate>"
    found = contents(rss(("A", "/a", soon), ("B", "/b"), ("C", "/c", soon, edited)))
    assert [(a.title, utc(a.created_at)) for a in found.articles] == [("B", None), ("C", "2026-06-22 11:00")]
    assert found.left_out == "entries left out for an unreadable date: 1, as 'soon'"


def test_the_picture_is_found_wherever_it_is_and_is_no_avatar_or_pixel():
    found = read((CASES / "feed-images.xml").read_bytes())
    assert [each.image for each in found] == [f"https://news.example/i{n}.jpg" for n in (1, 2, 3, 4)]
    html = '<img src="/p.gif" width="1"><img src="data:,"><img src="/grey.png" data-src="/avatar/film.jpg">'
    [article] = read(rss(("A", "/a", f"<description><![CDATA[{html}]]></description>")))
    assert article.image == "https://news.example/avatar/film.jpg"


@pytest.mark.parametrize("place", [0, 1, 2, 3])
def test_a_pictures_caption_replaces_neither_teaser_nor_headline(place):
    parts = ["<title>Headline</title>", "<c:encoded>Text</c:encoded>", "<description>Teaser</description>"]
    caption = '<m:title>Photo</m:title><m:description type="plain">Caption</m:description>'
    parts.insert(place, f'<m:content url="/a.jpg">{caption}</m:content>')
    spaces = 'xmlns:m="http://search.yahoo.com/mrss/" xmlns:c="http://purl.org/rss/1.0/modules/content/"'
    items = f"<item><link>/a</link>{''.join(parts)}</item><item><link>/video</link>{caption}</item>"
    found = read(f'<rss version="2.0" {spaces}><channel>{items}</channel></rss>'.encode())
    assert [(each.title, each.text) for each in found] == [("Headline", "Teaser"), ("Photo", "Caption")]


@pytest.mark.parametrize(
    ("written", "setting", "path"), [("de-AT", "fr", "/de"), ("", "fr", "/fr"), ("it", "", "/en")]
)
def test_of_alternate_links_the_one_in_the_entrys_language_is_taken(written, setting, path):
    alternates = "".join(f'<link hreflang="{code}" href="/{code}"/>' for code in ("en", "de", "fr", "es"))
    entry = f'<entry xml:lang="{written}"><title>A</title>{alternates}</entry>'
    [article] = read(f'<feed xmlns="http://www.w3.org/2005/Atom">{entry}</feed>'.encode(), language=setting)
    assert article.url == f"https://news.example{path}"


@pytest.mark.parametrize(
    "picture",
    [
        "<image><url>/a.jpg</url><title>Photo</title><link>/photo</link></image>",
        "<image><![CDATA[/a.jpg]]></image>",
        '<enclosure url="/a.mp3"/><media:content url="/a.mp4?hd"/><media:content url="/a.jpg"/>',
    ],
)
def test_pictures_outside_the_standards(picture):
    [article] = read(rss(("Headline", "/a", picture)))
    assert (article.title, article.url) == ("Headline", "https://news.example/a")
    assert article.image == "https://news.example/a.jpg"


def test_a_sitemaps_headline_may_be_escaped_twice():
    page = "<loc>/a</loc><news><title><![CDATA[Q&amp;A&#8217;s]]></title></news>"
    assert read(f"<urlset><url>{page}</url></urlset>".encode())[0].title == "Q&A\u2019s"


def test_an_odd_json_item_costs_no_other():
    odd = {"id": 7.5, "title": 1984, "url": "/b", "author": "Desk", "tags": "Books", "summary": {}}
    found = read(json.dumps({"items": [None, "text", odd, {"title": ["?"]}, ITEM]}).encode(), by_guid=True)
    assert [(each.id, each.author, each.categories) for each in found] == [
        ("7.5", "Desk", ("Books",)),
        ("g-1", "", ("Sport",)),
    ]


@pytest.mark.parametrize("content", [SITEMAP, gzip.compress(SITEMAP)], ids=["plain", "gzip"])
def test_a_news_sitemap_gives_its_articles(content):
    assert [(each.id, each.title, utc(each.created_at)) for each in read(content)] == [
        ("news.example/harbour", "Harbour reopens", "2027-01-01 09:00"),
        ("news.example/budget", "Council budget", "2027-01-01 09:00"),
        ("news.example/storm", "Storm warning", "2027-01-01 09:00"),
    ]


@pytest.mark.parametrize(
    ("content", "advice"),
    [(b"<sitemapindex/>", "index of sitemaps"), (b"<urlset><url/></urlset>", "without headlines")],
)
def test_another_kind_of_sitemap_is_refused_with_advice(content, advice):
    with pytest.raises(UserError, match=advice):
        read(content)


def feed_of(*items):
    entries = "".join(f"<item><title>Grüße</title>{item}</item>" for item in items)
    return f'<?xml version="1.0"?><rss version="2.0"><channel>{entries}</channel></rss>'.encode()


@pytest.mark.parametrize(
    "markup",
    [
        '<enclosure url="/i.jpg" type="application/octet-stream"/>',
        '<description><![CDATA[<img src="/blank.png" data-lazy-src="/i.jpg">]]></description>',
        '<description><![CDATA[<img src="data:," srcset="/i.jpg, /j.jpg 2x">]]></description>',
    ],
)
def test_a_picture_is_found_where_plug_ins_put_it(markup):
    assert read(feed_of(f"<link>/a</link>{markup}"))[0].image == "https://news.example/i.jpg"


def test_a_caption_a_mailbox_and_a_bare_host_are_not_taken_as_written():
    (article,) = read(
        feed_of(
            "<link>news.example/a</link><author>ann@news.example (Ann Lee)</author><description>"
            "<![CDATA[<figure><figcaption><b>Photo</b>: Bo</figcaption></figure>Teaser]]></description>"
        )
    )
    assert (article.url, article.author, article.text) == ("https://news.example/a", "Ann Lee", "Teaser")


def test_a_number_is_no_link_and_a_feed_without_links_is_reported():
    found = contents(feed_of("<guid>12345</guid>"))
    assert not found.articles
    assert "a headline or a web link" in found.left_out


def test_an_entry_that_breaks_off_is_left_out():
    feed = feed_of("<link>/a</link>", "<link>/b</link>", "<link>/c</link>")
    assert len(read(feed.rpartition(b"</item>")[0])) == 2


@pytest.mark.parametrize(
    ("date", "time"),
    [
        ('<time datetime="2027-01-15T09:00:00Z">Fri, 01/15/2027 - 10:00</time>', "2027-01-15 09:00"),
        ("2027-01-15T10:00:00+01:00[Europe/Paris]", "2027-01-15 09:00"),
        ("0001-01-01T00:00:00Z", None),
        ("Mon, 30 Nov -0001 00:00:00 +0000", None),
        ("2570-01-15T09:00:00Z", None),
    ],
)
def test_dates_that_frameworks_leak(date, time):
    assert utc(DateReader(UTC).read(date)) == time
