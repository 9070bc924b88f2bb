"""An editor's and an admin's work on the realistic site, in Chromium."""

from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from readnext.experiments.phases import Variant
from readnext.feed.links import article_id
from readnext.storage.mongo.editorial import RuleStore
from readnext.storage.mongo.experiments import ExperimentStore, read_plan
from readnext.storage.redis import keys
from readnext.storage.redis.leases import WorkUnit
from tests.dashboard.realistic_site import article
from tests.dashboard.support import rows
from tests.support import eventually, now


@pytest.fixture(autouse=True)
def without_rules(news):
    yield
    RuleStore(news.stores).remove_all(news.own.publisher)


def id_of(number):
    return article_id(article(number)["url"])


def test_a_block_takes_effect_or_is_refused_beside_what_was_typed(log_in, news):
    page, first = log_in("editor", "/rules"), news.own.reply(limit=1)["items"][0]
    blocking = page.locator("form", has_text="Block the article")
    blocking.get_by_label("Article").fill("No such headline")
    blocking.get_by_role("button", name="Block").click()
    expect(blocking.get_by_role("alert")).to_contain_text("No article has this headline")
    expect(blocking.get_by_label("Article")).to_have_value("No such headline")
    blocking.get_by_label("Article").fill(first["title"])
    blocking.get_by_role("button", name="Block").dblclick()
    expect(page.locator("#table-rules")).to_contain_text("Never recommended")
    eventually(lambda: first["id"] not in news.own.ask())

    category = page.locator("form", has_text="Block the category")
    category.get_by_label("Category").fill("sprot")
    category.get_by_role("button").click()
    expect(category.get_by_role("alert")).to_contain_text("Unknown category")
    category.get_by_label("Category").fill("sport")
    category.get_by_role("button").click()
    expect(page.locator("#table-rules .of-subject").last).to_have_text("Sport")
    page.get_by_role("button", name="Remove").first.dblclick(delay=150)
    expect(page.locator("#table-changes")).to_contain_text("Removed block-article")
    assert [row[0] for row in rows(page, "rules")] == ["block-category"]
    assert not page.get_by_role("alert").count()


def test_a_pin_says_when_it_ends_or_why_it_cannot_show_by_keyboard_on_a_phone(log_in, news, tmp_path):
    news.own.ok("PUT", "articles/gone", {"title": "Zurückgezogen"})
    news.own.ok("DELETE", "articles/gone")
    eventually(lambda: "withdrawn" in news.dashboard.ask("editor", "/articles?article=gone")[1])
    page = log_in("editor", "/rules", 390)
    pinning = page.locator("form", has=page.get_by_role("button", name="Pin", exact=True))
    pinning.get_by_label("Article").fill("gone")
    page.keyboard.press("Enter")
    expect(pinning.get_by_role("alert")).to_contain_text("not pinned: it has been withdrawn")
    expect(pinning.get_by_role("alert")).to_be_focused()
    pinning.get_by_label("Article").fill("haushalt 0012:")
    expect(pinning.locator(".matches button")).to_have_text([article(12)["title"]])
    page.screenshot(path=tmp_path / "picker-390.png", full_page=True)
    for key in ("ArrowDown", "Enter", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#table-rules")).to_contain_text("Listed first")
    expect(pinning.get_by_role("button", name="Pin", exact=True)).to_be_focused()
    [pin] = RuleStore(news.stores).rules(news.own.publisher)
    end = datetime.fromtimestamp(pin.value / 1000, ZoneInfo("Europe/Berlin"))
    assert (pin.subject, abs(end - datetime.now(UTC) - timedelta(1)).seconds < 300) == (id_of(12), True)
    expect(page.locator("#table-rules")).to_contain_text(f"{end:%H:%M} Europe/Berlin")
    box = page.get_by_role("button", name="Remove").bounding_box()
    assert box["x"] + box["width"] <= 390
    news.own.rule("block_category", "Politik")
    page.reload()
    expect(page.locator("#table-rules")).to_contain_text(
        "Cannot be shown now: an editor has blocked its category"
    )
    page.screenshot(path=tmp_path / "rules-390.png", full_page=True)


def test_an_article_is_found_by_address_and_its_page_counts_it(log_in, news, system):
    url = article(7)["url"]
    news.own.report(*({"type": "view", "article": url, "reader": reader} for reader in ("a", "a", "b")))
    assert news.own.ask(reader="c", candidates=url) == [id_of(7)]
    news.own.report({"type": "click", "reader": "c", "article": url})
    system.settle()
    page = log_in("editor", "/articles")
    expect(page.locator("#table-found")).to_contain_text("Showing 50 of 2,00")
    page.get_by_label("Headline or address").fill(f"{url}?utm_source=mail")
    page.keyboard.press("Enter")
    expect(page.locator("#table-found tbody tr")).to_have_count(1)
    page.get_by_role("link", name=article(7)["title"]).click()
    expect(page.locator("#views .value")).to_have_text("2")
    expect(page.locator("#clicks .value")).to_have_text("1")
    assert int(page.locator("#showings .value").inner_text()) >= 1
    page.get_by_role("button", name="Block").click()
    expect(page.locator("#state")).to_contain_text("It is not shown: an editor has blocked it")
    page.get_by_role("button", name="Pin").click()
    expect(page.get_by_role("alert")).to_contain_text("not pinned: an editor has blocked it")


def test_the_preview_marks_the_apis_list_and_says_why_an_article_is_not_in_it(log_in, news, system, tmp_path):
    news.own.report({"type": "view", "article": article(20)["url"], "reader": "eva"})
    news.own.rule("block_article", article(21)["url"])
    system.settle()
    url = news.own.reply(limit=1, exclude=[id_of(20), id_of(900)])["items"][0]["url"] + "?utm_source=mail"
    page = log_in("viewer", f"/preview?{urlencode({'article': url, 'reader': 'eva'})}")

    def marked():
        page.reload()
        return page.locator("section:has(.served) tr:not(.aside) td.of-article").all_text_contents()

    eventually(lambda: marked() == news.own.ask(article=url, reader="eva") != [])
    system.settle()  # those requests were views, and change the list
    listed = marked()
    assert article_id(url) not in listed
    answers = {
        listed[1]: "It is shown, in slot",
        url: "it is the article being read",
        article(20)["title"]: "this reader has read it",
        article(21)["url"]: "an editor has blocked it",
        article(900)["url"]: "others rank higher",
    }
    for name, answer in answers.items():
        page.get_by_label("Why is this").fill(name)
        page.keyboard.press("Enter")
        expect(page.locator("#why")).to_contain_text(answer)
    page.screenshot(path=tmp_path / "preview-1280.png", full_page=True)
    page.get_by_label("Filter").fill("nonsense")
    page.keyboard.press("Enter")
    expect(page.locator("form .problem")).to_contain_text("Cannot read the filter")
    expect(page.get_by_label("Reader", exact=True)).to_have_value("eva")


def test_a_form_outlives_arriving_from_another_site_and_a_lost_token(log_in):
    page = log_in("editor", "/rules")
    [cookie] = page.context.cookies()
    other = page.context.new_page()
    other.route(
        "http://mail.example/",
        lambda route: route.fulfill(body=f'<a href="{page.url}">go</a>', content_type="text/html"),
    )
    other.goto("http://mail.example/")
    other.get_by_role("link").click()
    expect(other.locator("h1")).to_contain_text("Rules")
    assert page.context.cookies() == [cookie]
    page.context.clear_cookies()
    page.get_by_label("Nothing older than").fill("800d")
    page.get_by_role("button", name="Set the age").click()
    expect(page.locator("form .problem")).to_contain_text("Send the form again")
    page.get_by_role("button", name="Set the age").click()
    expect(page.locator("#table-rules")).to_contain_text("Nothing older than 800d")


def test_fixing_a_bandits_weights_keeps_its_present_split(log_in, news, site):
    site.publish(1)
    store, variants = (
        ExperimentStore(news.stores.mongo),
        [Variant("a", "popular", 7), Variant("b", "most-recent")],
    )
    store.change(site.publisher, "test", lambda phase: phase.start("x", variants, 0.3))
    eventually(lambda: (plan := read_plan(news.stores.redis, site.publisher)) and plan.phase.number)
    page = log_in("root", f"/experiment?publisher={site.publisher}")
    shares = read_plan(news.stores.redis, site.publisher).phase.shares
    page.get_by_role("button", name="Fix these weights").click()
    expect(page.locator("#table-log")).to_contain_text("root (dashboard)")
    assert store.latest(site.publisher).shares == pytest.approx(shares, abs=0.05)
    assert shares[0] < 0.75


def test_a_promotion_is_not_said_to_serve_before_it_does(log_in, news, site):
    store, variants = ExperimentStore(news.stores.mongo), [Variant("a", "popular"), Variant("b", "ring")]
    with news.stores.leases.suspended([WorkUnit("ring", keys.partition_of(site.publisher))]):
        store.open(store.change(site.publisher, "test", lambda phase: phase.start("x", variants)), now())
        page = log_in("root", f"/experiment?publisher={site.publisher}")
        page.get_by_label("Serve to everyone").select_option("b")
        page.get_by_role("button", name="Promote").click()
        expect(page.locator("#pending")).to_contain_text("Not yet serving")
        page.wait_for_load_state()  # for the script that notes the typing
        page.get_by_label("Recommender 2").fill("half typ")
    site.publish(1)
    expect(page.locator("#outdated")).to_be_visible()
    expect(page.get_by_label("Recommender 2")).to_have_value("half typ")
    page.reload()
    expect(page.locator("#change")).to_contain_text("Readers get ring now")
    assert not page.locator("#pending").count()


def test_every_page_fits_with_long_headlines(log_in, news, tmp_path):
    news.own.rule("block_article", article(3)["url"])
    page = log_in("admin", "/")
    paths = page.eval_on_selector_all("nav a", "links => links.map(link => link.getAttribute('href'))")
    for number, path in enumerate([*paths, f"/articles?article={id_of(3)}"]):
        page.goto(path)
        for width in (1280, 390):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") == width, path
            page.screenshot(path=tmp_path / f"{number}-{width}.png", full_page=True)
