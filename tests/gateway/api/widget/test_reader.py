"""Consent, its withdrawal, and logging in."""

import re

import pytest
from playwright.sync_api import expect

from readnext.feed.messages import Click, Request, Shown, View
from tests.support import eventually
from tests.widget_support import STORAGE, Tab, go_back, warning

CONSENT = "(window.readnext ||= {}).consent = true"
STORED = "localStorage['readnext-reader']"
SLOW_EVENTS = """{
    const send = fetch;
    window.fetch = async (url, options) => {
        if (url.endsWith("events")) await new Promise((resolve) => setTimeout(resolve, 300));
        return send(url, options);
    };
}"""


def after_load(script):
    return f"<script>onload = () => setTimeout(() => {{ {script} }}, 300)</script>"


def readers(api, kind):
    return [each.reader for each in api.archived(kind)]


def test_it_stores_nothing_and_names_no_reader_until_consent(api, paper, page):
    paper.publish("ab")
    page.goto(f"{paper.url}/a")
    eventually(lambda: api.archived(Shown) and api.archived(View))
    assert page.evaluate(STORAGE) == [0, 0, ""] and page.context.cookies() == []
    assert set(readers(api, (View, Request, Shown))) == {None}
    with warning(page, "consent must be true or false"):
        page.evaluate("readnext.consent = 'false'")
    assert page.evaluate(STORAGE) == [0, 0, ""]


def test_consent_just_after_load_makes_the_reader_known_on_every_page(api, paper, page, tab):
    paper.publish("abcd", before=after_load(CONSENT))
    for id, unread in (("a", 3), ("b", 2), ("c", 1)):
        page.goto(f"{paper.url}/{id}")  # with no referrer, so only the history tells what was read
        expect(page.get_by_role("link")).to_have_count(unread)
        eventually(lambda id=id: [view for view in api.archived(View) if view.article == id])
    reader = f"web:{page.evaluate(STORED)}"
    assert re.fullmatch("web:[0-9a-f]{32}", reader)
    assert readers(api, View) == [reader] * 3
    assert [request.reader for request in api.archived(Request) if request.article != "a"] == [reader] * 2
    assert tab.warnings == []


def test_consent_long_after_load_still_counts_the_page_as_read_and_once(api, paper, page):
    paper.publish("abc")
    for id in "ab":
        page.goto(f"{paper.url}/{id}")
        eventually(lambda id=id: [view for view in api.archived(View) if view.article == id])
        expect(page.get_by_role("link")).to_have_count(2)
        page.evaluate(CONSENT)
        eventually(lambda: readers(api, View)[-1])
    expect(page.get_by_role("link")).to_have_text(["Story c"])
    assert [view.article for view in api.archived(View) if not view.discounted] == ["a", "b"]


def test_a_reader_who_leaves_before_the_consent_manager_answers_is_counted(api, paper, page):
    paper.publish("ab")
    page.add_init_script("window.setTimeout = () => {}")  # so the wait never ends
    page.goto(f"{paper.url}/a")
    page.get_by_role("link").click()
    assert eventually(lambda: api.archived(View))[0].article == "a"


def test_after_back_what_was_read_meanwhile_has_left_the_list(api, paper, page):
    paper.publish("abc", before=after_load(CONSENT))
    page.goto(f"{paper.url}/a")
    eventually(lambda: any(readers(api, Request)))
    expect(page.get_by_role("link")).to_have_count(2)
    page.goto(f"{paper.url}/b")  # not by the list
    eventually(lambda: len(api.archived(View)) == 2)
    go_back(page)
    expect(page.get_by_role("link")).to_have_text(["Story c"])


@pytest.mark.parametrize("where", ["this page", "another tab", "a page without the tag"])
def test_once_consent_is_withdrawn_the_id_is_gone(api, paper, page, where):
    paper.publish("ab")
    page.goto(paper.page(paper.tag("data-article=a data-consent=true")))
    eventually(lambda: any(readers(api, Shown)))
    if where == "this page":
        page.evaluate("readnext.consent = false")
    elif where == "another tab":
        Tab(page.context).page.goto(paper.page(paper.tag("data-consent=false"), "/privacy"))
    else:
        page.goto(paper.page("<script>localStorage.removeItem('readnext-reader')</script>", "/privacy"))
        go_back(page)
    page.wait_for_function("!localStorage.length")
    known = len([reader for reader in readers(api, (View, Request, Shown)) if reader])
    page.get_by_role("link").click()
    assert eventually(lambda: readers(api, Click)) == [None]
    assert len([reader for reader in readers(api, (View, Request, Shown)) if reader]) == known == 3
    assert page.evaluate(STORAGE) == [0, 0, ""]


def test_an_id_whose_consent_is_no_longer_signalled_is_not_sent_and_then_goes(api, paper, page):
    paper.publish("ab")
    page.clock.install()
    page.goto(elsewhere := paper.page("No tag"))
    page.evaluate(f"{STORED} = '{'a' * 32}'")
    for stay, kept in ((3000, 1), (10_000, 0)):  # a short stay says nothing: the answer may be on its way
        page.goto(f"{paper.url}/a")
        page.clock.run_for(stay)
        expect(page.get_by_role("link")).to_have_count(1)
        page.goto(elsewhere)
        assert page.evaluate("localStorage.length") == kept
    assert set(readers(api, (View, Request))) == {None}


def test_consent_on_any_tag_holds_for_the_page(api, paper, page):
    paper.publish("abc")
    page.goto(paper.page(paper.tag("data-article=a data-limit=1") + paper.tag("data-consent=true")))
    expect(page.get_by_role("link")).to_have_count(2)
    eventually(lambda: len(api.archived((View, Request))) == 3)
    assert set(readers(api, (View, Request))) == {f"web:{page.evaluate(STORED)}"}
    with warning(page, "consent must be true or false"):
        page.goto(paper.page(paper.tag("data-consent=maybe")))


def test_where_storage_is_forbidden_the_reader_is_unknown(api, paper, page):
    paper.publish("ab", attributes="data-consent=true")
    page.add_init_script("Object.defineProperty(window, 'localStorage', { get() { throw new Error() } })")
    page.goto(f"{paper.url}/a")
    expect(page.get_by_role("link")).to_have_count(1)
    assert eventually(lambda: readers(api, View)) == [None]


def test_logging_in_takes_the_history_to_another_device_and_logging_out_leaves_it(api, paper, page, browser):
    paper.publish("abc", before=f"<script>{CONSENT}</script>")
    token = api.ok("POST", "tokens", {"reader": "ann"})["token"]
    page.goto(f"{paper.url}/a")
    anonymous = eventually(lambda: readers(api, View))[0]
    page.add_init_script(SLOW_EVENTS)  # the login must not overtake this page's view
    page.goto(f"{paper.url}/b")
    page.evaluate("(token) => readnext.token = token", token)
    page.wait_for_function(f"{STORED} === ''")

    with browser.new_page() as phone:
        phone.goto(paper.page(paper.tag(f"data-article='' data-consent=true data-token={token}")))
        expect(phone.get_by_role("link")).to_have_text(["Story c"])
        assert phone.evaluate("Object.values(localStorage)") == [""]

    page.evaluate("readnext.token = null")
    expect(page.get_by_role("link")).to_have_count(2)
    assert eventually(lambda: readers(api, Request)[-1] == f"web:{page.evaluate(STORED)}" != anonymous)


def test_a_token_is_used_only_with_consent(api, paper, page):
    token = api.ok("POST", "tokens", {"reader": "ann"})["token"]
    paper.publish("ab")
    page.goto(paper.page(paper.tag(f"data-article=a data-token={token}")))
    assert eventually(lambda: readers(api, View)) == [None]
    page.evaluate(CONSENT)
    eventually(lambda: "ann" in readers(api, View))
    Tab(page.context).page.goto(paper.page(paper.tag("data-consent=false"), "/privacy"))
    page.wait_for_function("!localStorage.length")
    page.get_by_role("link").click()
    assert eventually(lambda: readers(api, Click)) == [None]


def test_with_a_bad_token_the_reader_goes_on_anonymously(api, paper, page):
    paper.publish("ab", attributes="data-consent=true data-token=expired")
    with warning(page, "X-Reader-Token"):
        page.goto(f"{paper.url}/a")
    expect(page.get_by_role("link")).to_have_count(1)
    assert eventually(lambda: readers(api, View)) == [f"web:{page.evaluate(STORED)}"]
