"""The script tag: what it reports, its options, and how it fails."""

import gzip
from datetime import UTC, datetime, timedelta
from urllib.request import Request as HttpRequest
from urllib.request import urlopen

from playwright.sync_api import expect

from readnext.feed.messages import Click, Request, Shown, View
from tests.support import eventually
from tests.widget_support import go_back, warning

MARKUP = '<img src=x onerror="window.harmed=1"><script>window.harmed=1</script>'


def test_it_is_served_in_under_five_kilobytes(system):
    with urlopen(HttpRequest(f"{system.url}/widget.js", headers={"Accept-Encoding": "gzip, br"})) as response:
        served = response.read()
    assert (response.headers["Content-Encoding"], response.headers["Vary"]) == ("gzip", "Accept-Encoding")
    assert len(served) < 5000
    assert gzip.decompress(served).decode() == system.http("GET", "/widget.js")[1]
    assert system.http("GET", "/widget.js", headers={"If-None-Match": response.headers["ETag"]})[0] == 304


def test_it_reports_the_view_then_the_list_once_visible_then_the_click(api, paper, page):
    paper.publish("ab", before='<style>a { color: green }</style><p style="height: 2000px">Text</p>')
    page.goto(f"{paper.url}/a")
    link = page.get_by_role("navigation", name="Read next").get_by_role("listitem").get_by_role("link")
    expect(link).to_have_text("Story b")
    expect(link).to_have_css("color", "rgb(0, 128, 0)")
    assert eventually(lambda: api.archived(View))[0].article == "a"
    assert api.archived(Shown) == []

    link.focus()
    (shown,) = eventually(lambda: api.archived(Shown))
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("b")
    (click,) = eventually(lambda: api.archived(Click))
    assert (shown.shown, click.article, click.clicked) == (("b",), "a", "b")
    assert shown.reply == click.reply == api.system.replies(api.publisher)[0]["request"]


def test_markup_and_script_links_are_harmless_here_and_on_the_dashboard(api, paper, page):
    api.put("markup", title=MARKUP, url=f'{paper.url}/"><svg onload="window.harmed=1">', categories=[MARKUP])
    for n, url in enumerate(
        ("javascript:window.harmed=1", " JaVa\tScript:window.harmed=1", "data:text/html,x")
    ):
        api.put(f"link-{n}", url=url, image=url)
    paper.publish("a", attributes="data-images")
    reply = api.reply(article="a")
    assert [item["url"] + item["image"] for item in reply["items"] if item["id"] != "markup"] == [""] * 3
    page.goto(f"{paper.url}/a")
    expect(page.get_by_role("link")).to_have_text([MARKUP])
    assert page.locator(".readnext :is(img, svg, script)").count() == 0
    assert page.evaluate("window.harmed") is None

    api.report(*({"type": "click", "article": item["id"], "reply": reply["id"]} for item in reply["items"]))
    api.rule("block_category", "<b>")
    api.rule("cap", 3, MARKUP)
    for path in ("breakdowns", "preview", "rules"):
        page.goto(f"{api.system.url}/{path}?publisher={api.publisher}")
        expect(page.get_by_role("cell", name=MARKUP).first).to_be_visible(timeout=30_000)
        assert page.locator("main :is(img[src=x], svg[onload], script:not([type]))").count() == 0
        assert set(page.eval_on_selector_all("a[href]", "links => links.map(a => a.protocol)")) == {"http:"}
        assert page.evaluate("window.harmed") is None


def test_the_page_is_unharmed_when_we_refuse_or_are_down(api, paper, page):
    script = api.system.http("GET", "/widget.js")[1].encode()
    paper.pages["/widget.js"] = lambda _: (200, {"Content-Type": "text/javascript"}, script)
    for widget in (paper.tag(key="wrong"), paper.tag().replace(api.system.url, paper.url)):
        paper.pages["/a"] = f"<!doctype html><h1>News</h1>{widget}"
        with page.expect_console_message(lambda message: message.text.startswith("readnext:")):
            page.goto(f"{paper.url}/a")
        assert page.eval_on_selector_all("body *", "all => all.map(e => e.tagName)") == ["H1", "SCRIPT"]


def test_after_back_the_clicked_article_has_left_the_list(api, paper, page, tab):
    paper.publish("abcd", attributes="data-limit=2")
    page.goto(f"{paper.url}/a")
    links = page.get_by_role("link")
    expect(links).to_have_count(2)
    clicked = links.first.inner_text()
    links.first.click()
    expect(page.locator("h1")).to_have_text(clicked[-1])
    go_back(page)
    expect(links.filter(has_text=clicked)).to_have_count(0)
    assert sorted(links.all_inner_texts()) == sorted({"Story b", "Story c", "Story d"} - {clicked})
    eventually(lambda: [view.article for view in api.archived(View)].count("a") == 2)
    assert tab.warnings == []


def test_the_tags_of_a_page_share_one_view_and_no_article(api, paper, page):
    paper.publish("abcdefg")
    tags = (
        paper.tag("data-target=#side data-limit=2 data-heading=Side"),
        paper.tag("data-article=a data-limit=2"),
        paper.tag("data-limit=1 data-heading=Last").replace("widget.js", "widget.js?v=2"),
    )
    page.goto(paper.page('<aside id="side"></aside>' + "".join(tags)))
    links = page.get_by_role("link")
    expect(links).to_have_count(5)
    expect(page.locator("#side").get_by_role("navigation", name="Side").get_by_role("link")).to_have_count(2)
    page.evaluate(
        "(tag) => document.body.append(document.createRange().createContextualFragment(tag))", paper.tag()
    )
    expect(links).to_have_count(6)
    assert sorted(links.all_inner_texts()) == [f"Story {id}" for id in "bcdefg"]
    assert [view.article for view in eventually(lambda: api.archived(View))] == ["a"]
    assert [
        request.limit for request in eventually(lambda: api.archived(Request)[3:] and api.archived(Request))
    ] == [2, 2, 1, 6]


def test_a_tag_that_a_consent_manager_has_blocked_stays_blocked(paper, page):
    paper.publish("abc")
    blocked = paper.tag("type=text/plain data-consent=true data-heading=Blocked")
    page.goto(paper.page(blocked + paper.tag("data-limit=1")))
    expect(page.get_by_role("navigation", name="Read next")).to_be_visible()
    assert page.locator(".readnext").count() == 1 and page.evaluate("localStorage.length") == 0


def test_a_tag_manager_can_give_the_options_in_the_address(api, paper, page):
    paper.publish("abc")
    inject = """(src) => {
        const tag = document.head.appendChild(Object.assign(document.createElement("script"), { src }));
        tag.remove();
    }"""
    url, calls = paper.page("<main></main>"), []
    page.on("request", lambda request: "/v1/" in request.url and calls.append(request.url))
    page.goto(url)
    with warning(page, "?publisher=ID&key=KEY"):
        page.evaluate(inject, paper.script)
    assert calls == []
    options = f"publisher={api.publisher}&key={api.public}&article=a&target=main&heading=More+news"
    page.evaluate(inject, f"{paper.script}?{options}")
    expect(
        page.locator("main").get_by_role("navigation", name="More news").get_by_role("link")
    ).to_have_count(2)


def test_the_console_says_why_there_is_no_list(api, paper, page):
    paper.publish("ab")
    causes = {
        "data-category=none-such": "the list is empty",
        "data-target=#nowhere": "no element matches the target #nowhere",
        "data-target=##": "not a valid selector",
        "data-limit=many": "limit: expected",
        "data-limit=0": "limit: expected",
        "data-placement=none-such": "none-such",
        "data-filter=nonsense": "filter",
        "type=module": "must not be a module",
    }
    for attributes, cause in causes.items():
        with warning(page, cause):
            page.goto(paper.page(paper.tag(attributes)))
        assert page.locator(".readnext").count() == 0


def test_one_list_that_fails_leaves_the_others(paper, page):
    paper.publish("ab")
    tags = (
        paper.tag(each) for each in ("data-target=#nowhere", "data-limit=0", "data-target data-layout=grid")
    )
    with warning(page, "layout must be list, cards or none"):
        page.goto(paper.page('<div id="readnext"></div>' + "".join(tags)))
    expect(page.get_by_role("link")).to_have_count(2)


def test_filters_age_and_candidates_narrow_the_list(api, paper, page):
    api.put(
        "old", url="/old", language="de", published_at=(datetime.now(UTC) - timedelta(hours=5)).isoformat()
    )
    api.put("paid", url="/paid", language="de", properties={"paywall": True})
    paper.publish("a", language="de")
    paper.publish("bc", language="en")
    for attributes, ids in {
        'data-filter="language:de; -paywall:true"': ["a", "old"],
        'data-filter="language:de|fr" data-max-age=1h': ["a", "paid"],
        "data-candidates=b,old,c data-exclude=c": ["b", "old"],
        "data-filter data-limit data-placement data-exclude=old,paid": ["a", "b", "c"],
    }.items():
        page.goto(paper.page(paper.tag(attributes)))
        expect(page.get_by_role("link")).to_have_count(len(ids))
        assert sorted(page.get_by_role("link").all_inner_texts()) == [f"Story {id}" for id in ids]


def test_a_button_adds_pages_until_there_are_none(paper, page):
    paper.publish("abcdef")
    page.goto(paper.page(paper.tag("data-limit=2 data-more=Older") + paper.tag("data-limit=1")))
    links, button = page.get_by_role("link"), page.get_by_role("button", name="Older")
    expect(links).to_have_count(3)
    for first_new in (2, 4):
        button.click()
        expect(links.nth(first_new)).to_be_focused()
    expect(button).to_have_count(0)
    assert sorted(links.all_inner_texts()) == [f"Story {id}" for id in "abcdef"]


def test_links_lack_the_feeds_tags(api, paper, page):
    api.put("a", url=f"{paper.url}/a?p=1&utm_source=rss&ref=rss#comments")
    api.settle()
    page.goto(paper.page(paper.tag()))
    expect(page.get_by_role("link")).to_have_attribute("href", f"{paper.url}/a?p=1#comments")


def test_it_sends_the_page_before_only_if_that_is_the_sites_own(api, paper, page):
    paper.publish("abc")
    page.goto(f"{paper.url}/a", referer=f"{api.system.url}/b")
    page.get_by_text("Story b").click()
    expect(page.get_by_role("link")).to_have_text(["Story c"])
    for kind in (View, Request):
        first, second = eventually(lambda kind=kind: api.archived(kind)[1:] and api.archived(kind))
        assert (first.previous, first.referrer) == (None, "external")
        assert (second.previous, second.referrer, second.reader) == ("a", "internal", None)
    assert page.evaluate("localStorage.length + sessionStorage.length") == 0
