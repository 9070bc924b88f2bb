"""What the widget does for experiments: it reports the goals, and makes way for the site's own list."""

from playwright.sync_api import expect

from readnext.experiments.phases import Variant
from readnext.feed.messages import Click, Engagement, Shown
from readnext.storage.mongo.experiments import ExperimentStore
from tests.support import eventually


def test_reading_time_leaves_out_idle_time_and_like_a_conversion_needs_consent(api, paper, page, tab):
    def reported():
        return {each.conversion or each.article: each.seconds for each in api.archived(Engagement)}

    paper.publish("abc", attributes="data-consent=true")
    page.clock.install()
    page.goto(f"{paper.url}/a")
    expect(page.get_by_role("link")).to_have_count(2)
    page.evaluate("readnext.view('b')")
    page.clock.fast_forward("10:00")
    page.keyboard.press("ArrowDown")
    page.clock.fast_forward("10:00")
    page.evaluate("readnext.view('c'); readnext.convert('paid'); readnext.consent = false")
    eventually(lambda: {"b", "paid"} <= reported().keys())  # or the next jump would time their calls out
    page.clock.fast_forward("00:20")
    page.evaluate(
        "readnext.convert('secret'); readnext.view('a'); readnext.consent = true; readnext.convert('last')"
    )
    eventually(lambda: "last" in reported())
    found = reported()
    found.pop("a", None)  # however long the page took to load
    assert found == {"b": 60, "paid": 0, "last": 0}


def test_the_sites_own_list_is_shown_and_tracked_only_for_the_variant_external(api, paper, page, tab):
    own = '<p id="own"><a href="/b" onclick="return false">Our pick</a></p>'
    paper.publish("ab", before=own, attributes="data-external=#own data-consent=false")
    page.goto(f"{paper.url}/a")
    expect(page.get_by_role("link")).to_have_text(["Story b"])
    variants = [Variant("x", "external"), Variant("y", "external")]
    with api.system.stores() as stores:
        ExperimentStore(stores.mongo).change(api.publisher, "test", lambda phase: phase.start("x", variants))
    eventually(lambda: api.reply()["external"])
    api.settle()
    with page.expect_response("**/recommendations") as answer:
        page.reload()
    id = answer.value.json()["id"]
    assert eventually(lambda: [each.shown for each in api.archived(Shown) if each.reply == id]) == [("b",)]
    page.get_by_role("link").click()
    assert [(each.reply, each.clicked) for each in eventually(lambda: api.archived(Click))] == [(id, "b")]
    assert tab.warnings == []
