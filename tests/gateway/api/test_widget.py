import re
from threading import Event

import pytest
from playwright.sync_api import expect

from readnext.feed.messages import Click, Request, Shown, View
from readnext.lab.demo import demo_site
from tests.api_support import Website
from tests.support import eventually

MARKUP = '<img src=x onerror="window.harmed=1"><script>window.harmed=1</script>'
STORAGE = "[localStorage.length, sessionStorage.length, document.cookie]"


@pytest.fixture
def website():
    with Website() as serving:
        yield serving


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 800, "height": 600}) as context:
        opened, errors = context.new_page(), []
        opened.on("pageerror", errors.append)
        yield opened
        assert errors == []


def tag(api, attributes="", key=None):
    return (
        f'<script async src="{api.system.url}/widget.js" data-publisher="{api.publisher}" '
        f'data-key="{key or api.public}" {attributes}></script>'
    )


def publish(api, website, *ids, before="", attributes=""):
    for id in ids:
        api.put(id, url=f"{website.url}/{id}")
        website.pages[f"/{id}"] = (
            f"<!doctype html><h1>{id}</h1>{before}{tag(api, f'data-article={id} {attributes}')}"
        )
    api.settle()


def test_it_is_under_five_kilobytes(system):
    status, script = system.http("GET", "/widget.js")
    assert status == 200 and 1000 < len(script.encode()) < 5000


def test_it_reports_the_view_then_the_list_once_visible_then_the_click(api, website, page):
    publish(
        api, website, "a", "b", before='<style>a { color: green }</style><p style="height: 2000px">Text</p>'
    )
    page.goto(f"{website.url}/a")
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


def test_it_stores_nothing_and_names_no_reader_until_consent(api, website, page):
    publish(api, website, "a", "b", "c")
    links = page.get_by_role("link")
    page.goto(f"{website.url}/a")
    expect(links).to_have_count(2)
    eventually(lambda: api.archived(Shown))
    assert page.evaluate(STORAGE) == [0, 0, ""] and page.context.cookies() == []
    assert {each.reader for each in api.archived((View, Request, Shown))} == {None}

    page.evaluate("(window.readnext ||= {}).consent = true")  # after the script has run, and before
    page.add_init_script("(window.readnext ||= {}).consent = true")
    page.get_by_text("Story b").click()
    reader = eventually(lambda: api.archived(View)[-1].reader)
    assert re.fullmatch("web:[0-9a-f]{32}", reader)
    assert eventually(lambda: api.archived(Click))[0].reader == reader
    page.goto(f"{website.url}/c")
    expect(links).to_have_text(["Story a"])

    page.evaluate("readnext.consent = false")
    assert page.evaluate(STORAGE) == [0, 0, ""]


def test_two_widgets_report_one_view(api, website, page):
    side = '<aside id="side"></aside>' + tag(
        api, "data-article=a data-target=#side data-limit=1 data-heading=More"
    )
    publish(api, website, "a", "b", "c", before=side)
    page.goto(f"{website.url}/a", wait_until="networkidle")
    expect(page.locator("#side").get_by_role("navigation", name="More").get_by_role("link")).to_have_count(1)
    expect(page.get_by_role("link")).to_have_count(3)
    assert len(eventually(lambda: api.archived(View))) == 1


def test_markup_and_script_links_are_harmless_here_and_on_the_dashboard(api, website, page):
    api.put(
        "markup", title=MARKUP, url=f'{website.url}/"><svg onload="window.harmed=1">', categories=[MARKUP]
    )
    for n, url in enumerate(
        ("javascript:window.harmed=1", " JaVa\tScript:window.harmed=1", "data:text/html,x")
    ):
        api.put(f"link-{n}", url=url, image=url)
    publish(api, website, "a", attributes="data-images")
    reply = api.reply(article="a")
    assert [item["url"] + item["image"] for item in reply["items"] if item["id"] != "markup"] == [""] * 3
    page.goto(f"{website.url}/a")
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


def test_the_page_is_unharmed_when_we_refuse_or_are_down(api, website, page):
    script = api.system.http("GET", "/widget.js")[1].encode()
    website.pages["/widget.js"] = lambda _: (200, {"Content-Type": "text/javascript"}, script)
    website.pages[f"/v1/{api.publisher}/recommendations"] = lambda _: (503, {}, b"no part answered")
    for widget in (tag(api, key="wrong"), tag(api).replace(api.system.url, website.url)):
        website.pages["/a"] = f"<!doctype html><h1>News</h1>{widget}"
        with page.expect_console_message(lambda message: message.text.startswith("readnext:")):
            page.goto(f"{website.url}/a")
        assert page.eval_on_selector_all("body *", "all => all.map(e => e.tagName)") == ["H1", "SCRIPT"]


def test_the_demo_site_uses_it(api, page):
    for id in "ab":
        api.put(id, url=f"/sport/{id}")
    api.settle()
    stopping = Event()
    try:
        page.goto(demo_site.serve(api.system.settings, api.publisher, stopping))
        page.get_by_role("checkbox").check()
        page.get_by_role("link", name="Story a").click()
        page.get_by_role("navigation").get_by_role("link").click()
        expect(page.locator("h1")).to_have_text("Story b")
        (click,) = eventually(lambda: api.archived(Click))
        assert (click.clicked, click.widget, click.reader[:4]) == ("b", "demo-site", "web:")
    finally:
        stopping.set()
