"""The JavaScript interface, for single-page apps and sites that draw their own markup."""

from playwright.sync_api import expect

from readnext.feed.messages import Click, Shown, View
from tests.support import eventually
from tests.widget_support import warning

SWAP = """(html) => {
    history.pushState(null, "", `/${history.length}`);
    document.body = document.createElement("body");
    document.body.append(document.createRange().createContextualFragment(html));
}"""


def queued(code):
    return f"<script>((window.readnext ||= {{}}).queue ||= []).push((readnext) => {{ {code} }})</script>"


def views(api, count):
    found = eventually(lambda: api.archived(View)[count - 1 :] and api.archived(View))
    return [(view.previous, view.article) for view in found]


def test_a_single_page_app_reports_each_article_and_its_lists_follow(api, paper, page, tab):
    paper.publish("abc")
    page.goto(f"{paper.url}/a")
    links = page.get_by_role("link")
    expect(links).to_have_count(2)
    page.evaluate("readnext.view('a'); readnext.view('b'); readnext.view('b')")
    expect(links).to_have_text(["Story c"])
    page.evaluate("readnext.view('')")  # the home page
    expect(links).to_have_count(2)
    page.evaluate("history.pushState(null, '', '/c'); readnext.view()")
    expect(links).to_have_text(["Story a"])
    assert sorted(views(api, 3), key=lambda view: view[1]) == [(None, "a"), ("a", "b"), ("b", "c")]
    assert tab.warnings == []


def test_a_manual_tag_does_only_what_the_app_asks(api, paper, page):
    paper.publish("abcd")
    app = queued("throw 'a fault of the app'") + queued(
        "window.first = readnext.show({ target: '#one', limit: 3 })"
    )
    with warning(page, "a fault of the app"):
        page.goto(
            paper.page(f'<p id="one"></p><p id="two"></p>{app}{paper.tag("data-manual data-consent=false")}')
        )
    expect(page.get_by_role("link")).to_have_count(3)
    page.evaluate("""() => readnext.queue.push(() => {
        first.remove();
        readnext.show({ target: two.attachShadow({ mode: "open" }), layout: "cards", exclude: ["a", "b"] });
    })""")
    expect(page.locator("#two").get_by_role("link")).to_have_count(2)
    expect(page.get_by_role("list")).to_have_css("display", "grid")
    assert api.archived(View) == []
    with warning(page, "no element matches the target"):
        page.evaluate("() => { readnext.show({ limit: 1 }) }")


def test_an_answer_for_the_page_before_is_not_drawn(paper, page):
    paper.publish("abc")
    page.goto(paper.page(paper.tag("data-manual")))
    drawn = page.evaluate("""() => new Promise((resolve) => {
        const original = fetch;
        window.fetch = (url, ...rest) => {
            if (url.includes("recommendations")) readnext.view("b");
            return original(url, ...rest);
        };
        readnext.view("a");
        readnext.show({ render: (items) => resolve(items.map((item) => item.id)) });
    })""")
    assert drawn == ["c"]


def test_own_markup_is_tracked_even_where_elements_are_used_again(api, paper, page):
    paper.publish("abc")
    app = queued("""
        readnext.view("a");
        readnext.show({ limit: 1, render([item]) {
            own.textContent = item.title;
            for (const element of [own, null, own]) item.track(element);
        } });
    """)
    page.goto(paper.page(f'<button id="own"></button>{paper.tag("data-manual")}{app}'))
    (first,) = eventually(lambda: api.archived(Shown))
    (other,) = {"b", "c"} - set(first.shown)
    page.evaluate("(id) => readnext.view(id)", first.shown[0])
    page.get_by_role("button", name=f"Story {other}").click()
    (click,) = eventually(lambda: api.archived(Click))
    _, second = eventually(lambda: api.archived(Shown)[1:] and api.archived(Shown))
    assert (click.article, click.clicked, click.reply) == (first.shown[0], other, second.reply)
    assert page.locator(".readnext").count() == 0


def test_a_site_that_swaps_its_body_needs_no_code(api, paper, page):
    """As Turbo and htmx do, which run the new body's scripts."""
    paper.publish("abc")
    page.goto(f"{paper.url}/a")
    expect(page.get_by_role("link")).to_have_count(2)
    page.evaluate(SWAP, paper.tag("data-article=b"))
    expect(page.get_by_role("link")).to_have_text(["Story c"])
    assert sorted(views(api, 2), key=lambda view: view[1]) == [(None, "a"), ("a", "b")]
    page.evaluate(SWAP, page.inner_html("body").replace("<div", "<div data-copy"))  # Back, to a saved copy
    expect(page.locator("[data-copy]")).to_have_count(0)
    expect(page.get_by_role("link")).to_have_text(["Story c"])


def test_the_tags_of_a_swapped_body_log_out_and_in_and_give_and_withdraw_consent(api, paper, page):
    paper.publish("abcde")
    one, other = (f"data-token={api.ok('POST', 'tokens', {'reader': id})['token']}" for id in ("r1", "r2"))
    page.goto(paper.page(paper.tag("data-article=a data-consent=false")))
    agreed = "data-consent=true"
    tags = f"{agreed} {one}", agreed, f"{agreed} {other}", f"data-consent=false {other}"
    for count, (id, attributes) in enumerate(zip("bcde", tags, strict=True), 1):
        views(api, count)
        page.evaluate(SWAP, paper.tag(f"data-article={id} {attributes}"))
        if id == "b":
            views(api, 2)
            saved = page.inner_html("body")
    views(api, 5)
    page.evaluate(SWAP, saved)  # Back, to the first reader's page
    views(api, 6)
    readers = [view.reader and view.reader[:4] for view in api.archived(View)]
    assert readers == [None, "r1", "web:", "r2", None, None]
    assert page.evaluate("localStorage.length") == 0


def test_a_swapped_body_keeps_the_consent_that_code_gave_and_the_sites_own_elements(api, paper, page):
    paper.publish("abc")
    page.goto(paper.page(paper.tag("data-article=a data-consent=true")))
    views(api, 1)
    page.evaluate("readnext.consent = true")
    page.evaluate(SWAP, f"<div class=readnext role=complementary>{paper.tag('data-article=b')}</div>")
    expect(page.get_by_role("link")).to_have_text(["Story c"])
    views(api, 2)
    first, second = (view.reader for view in api.archived(View))
    assert first and first == second


def test_no_candidates_give_no_list(paper, page):
    paper.publish("ab")
    with warning(page, "the list is empty"):
        page.goto(paper.page(paper.tag("data-candidates=''")))
    assert page.locator(".readnext").count() == 0
