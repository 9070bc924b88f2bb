"""Every page in Chromium, through NGINX."""

import re
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

from readnext.experiments.phases import Split, Variant
from readnext.feed import orp
from readnext.feed.messages import Click
from readnext.feed.orp import form
from readnext.serving.placements import Placement
from readnext.storage.mongo.experiments import ExperimentStore, read_plan
from readnext.storage.mongo.placements import PlacementStore
from tests.dashboard.support import records, rows, watch
from tests.support import eventually, now

MARKUP = '<img src=x onerror=alert(1)> & "Ü"'
FORMULA = "=1+1, said the minister"
PAGES = ("/", "/experiment", "/breakdowns", "/health", "/articles", "/preview", "/placements")


@pytest.fixture
def page(browser, system):
    """It fails a test on any script error, refusal by the content policy, or request to another host."""
    with browser.new_context(base_url=system.url) as context:
        faults = watch(page := context.new_page(), system.url)
        yield page
    assert not faults


@pytest.fixture(scope="module")
def busy(system):
    """500 readers in an experiment: a tenth click on popular's choice, and half on most-recent's."""
    site = system.site()
    site.publish(1, title=FORMULA)
    site.publish(2, title=MARKUP)
    site.view(1, times=5, categories=("sport",))
    site.view(2, categories=("<b>news",))
    with system.stores() as stores:
        variants = [Variant("old", "popular"), Variant("new", "most-recent")]
        experiments = ExperimentStore(stores.mongo)
        split = Split(experiments.change(site.publisher, "test", lambda phase: phase.start("x", variants)))
        experiments.mark_simulated(site.publisher)
        eventually(lambda: (plan := read_plan(stores.redis, site.publisher)) and plan.phase.number)
    system.settle()
    readers = [[str(n) for n in range(1, 999) if split.assign(str(n)) == place][:250] for place in (0, 1)]
    about = {"device": "phone", "region": "north", "widget": "w", "categories": ("sport",)}
    for own, every in zip(readers, (10, 2), strict=True):
        for number, reader in enumerate(own):
            [article] = site.ask(reader=reader, limit=1, **about)
            if number % every == 0:
                system.send(Click(site.publisher, reader=reader, clicked=str(article), **about))
    system.post(form.wrap(orp.ERROR, f'{{"code": "<i>7", "timestamp": {now()}}}'))
    system.settle()
    site.readers = readers
    return site


def download(page, link):
    with page.expect_download() as coming:
        link.click()
    return records(coming.value.path().read_text())


def test_the_overview_shows_ctr_beside_its_counts(page, busy):
    page.goto(f"/?publisher={busy.publisher}")
    expect(page.locator("#ctr")).to_have_text("CTR30.00%150 ÷ 500 requests")
    assert [row[1:5] for row in rows(page, "recommender")] == [
        ["most-recent", "250", "125", "50.00%"],
        ["popular", "250", "25", "10.00%"],
    ]
    assert ["<i>7", "", "1"] in rows(page, "error")
    expect(page.locator(".chart canvas")).to_have_count(4)
    expect(page.locator("#chart-ctr .u-legend")).to_contain_text("most-recent")
    expect(page.locator("#verdict-1")).to_contain_text("new beats old")
    expect(page.locator("#simulated")).to_be_visible()
    expect(page.locator("#updated")).to_contain_text("Figures updated")


def test_filters_live_in_the_url_and_follow_from_page_to_page(page, busy):
    page.goto(f"/?publisher={busy.publisher}")
    page.select_option("[name=recommender]", "popular")
    expect(page.locator("#clicks .value")).to_have_text("25")
    expect(page.locator("#table-publisher")).not_to_contain_text("Clicks not ours")
    page.wait_for_load_state()  # for the script that follows the menus
    page.select_option("[name=range]", "7d")
    page.wait_for_url(re.compile("7d"))
    page.get_by_role("link", name="Breakdowns").click()
    page.wait_for_url(re.compile("breakdowns"))
    assert urlsplit(page.url).query == f"publisher={busy.publisher}&recommender=popular&range=7d"
    assert rows(page, "device") == [["phone", "250", "25", "10.00%"]]
    page.get_by_text("Dates").click()
    page.fill("[name=until]", "2001-01-01T00:00")
    page.get_by_role("button", name="Apply").click()
    expect(page.locator(".empty")).to_contain_text("Nothing matches")


def test_the_verdict_is_in_plain_words(page, busy):
    page.goto(f"/experiment?publisher={busy.publisher}")
    expect(page.locator("#verdict h2")).to_have_text("new beats old")
    expect(page.locator("#verdict")).to_contain_text("400.0% more clicks per request")
    expect(page.locator("#table-variants")).to_contain_text("The split fits the weights")
    expect(page.locator("#chart-history canvas")).to_be_visible()
    expect(page.get_by_label("Serve to everyone")).to_have_value("new")


def test_headlines_stay_text_in_the_page_and_in_a_spreadsheet(page, busy):
    page.goto(f"/breakdowns?publisher={busy.publisher}")
    assert [row[0] for row in rows(page, "article")] == [MARKUP, FORMULA]
    assert rows(page, "transition") == [["sport", "125", "25"]]
    found = download(page, page.locator("#table-article .download"))
    assert [(row["headline"], row["clicks"]) for row in found] == [(MARKUP, "125"), (f"'{FORMULA}", "25")]


def test_health_shows_each_lists_age_and_who_filled_the_slots(page, busy):
    page.goto(f"/health?publisher={busy.publisher}")
    expect(page.locator("#state h2")).to_contain_text("All is well")
    assert {"popular", "most-recent", "statistics"} <= {row[1] for row in rows(page, "lists")}
    assert sorted(row[:2] for row in rows(page, "filler")) == [["most-recent", "250"], ["popular", "250"]]
    expect(page.locator("#fallback")).to_contain_text("0 ÷ 500 replies")


def test_the_preview_says_what_and_why(page, busy):
    page.goto(f"/preview?publisher={busy.publisher}")
    page.fill("[name=article]", "1")
    page.fill("[name=reader]", busy.readers[1][0])
    page.get_by_role("button", name="Preview").click()
    expect(page.locator("#about")).to_contain_text("gets the variant new")
    expect(page.locator("section:has(.served) h2")).to_have_text("most-recent")
    shown, passed = rows(page, "list-2")
    assert shown[:2] == ["1", MARKUP]
    assert shown[2].startswith("No. 2 on its list")
    assert passed[1:] == [FORMULA, "Passed over: already read"]
    expect(page.locator("section", has=page.get_by_role("heading", name="adaptive"))).to_contain_text(
        "% chance"
    )


@pytest.mark.parametrize("path", PAGES)
def test_a_page_fits_a_phone_and_each_of_its_tables_downloads(page, busy, path):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(f"{path}?publisher={busy.publisher}")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.locator("section:has(.scroll table):not(:has(.download))").count() == 0
    links = page.eval_on_selector_all(".download", "links => links.map(link => link.href)")
    assert links
    for link in set(links):
        answer = page.request.get(link)
        assert answer.headers["content-type"].startswith("text/csv")
        assert len(answer.text().splitlines()) > 1


def test_an_empty_page_says_what_to_do_and_fills_by_itself(page, system, site):
    page.goto(f"/?publisher={site.publisher}")
    expect(page.locator(".empty")).to_contain_text("readnext demo")
    site.publish(1)
    eventually(lambda: site.ask(reader=1))
    expect(page.locator("#clicks .value")).to_have_text("0")
    system.send(Click(site.publisher, reader="1", clicked="1"))
    expect(page.locator("#clicks .value")).to_have_text("1")
    expect(page.locator(".chart canvas")).to_have_count(4)


def test_a_placement_gets_a_holdout_and_then_interleaving_from_the_page(page, system, site):
    site.publish(1)
    with system.stores() as stores:
        PlacementStore(stores).put(site.publisher, system.settings, "side", Placement())
    where = f"?publisher={site.publisher}&placement=side"
    page.goto(f"/experiment{where}")
    page.get_by_label("Recommender 2").fill("none")
    page.get_by_role("button", name="Start").click()
    expect(page.locator("#change .problem")).to_contain_text("has no list to click")
    page.locator("[name=goal]").select_option("conversion")
    page.get_by_label("Which conversion").fill("paid")
    page.get_by_role("button", name="Start").click()
    expect(page.locator("#table-goals")).to_contain_text("Conversion: paid")
    expect(page.locator("#verdict h2")).to_have_text("Too early to tell")
    page.goto(f"/preview{where}")
    expect(page.get_by_text("50% of readers get this list")).to_have_count(1)
    page.goto(f"/experiment{where}")
    page.get_by_role("button", name="Stop the experiment").click()
    page.get_by_label("Recommender 2").fill("most-recent")
    page.locator("[name=mode]").select_option("interleaved")
    page.get_by_role("button", name="Start").click()
    expect(page.locator("#table-variants")).to_contain_text("Votes")
    page.wait_for_load_state()
    page.locator("select[name=placement]").select_option("default")
    expect(page.get_by_role("heading", name="Start an experiment")).to_be_visible()


@pytest.mark.parametrize("tab", ["Experiment", "Preview"])
def test_a_placement_that_the_publisher_lacks_is_dropped_from_the_filters(page, site, tab):
    site.publish(1)
    page.goto(f"/?publisher={site.publisher}&placement=elsewhere")
    page.get_by_role("link", name=tab, exact=True).click()
    expect(page).to_have_url(f"/{tab.lower()}?publisher={site.publisher}")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_an_experiment_is_run_from_the_page(page, system, site):
    site.publish(1)
    page.goto(f"/experiment?publisher={site.publisher}")
    page.get_by_label("Recommender 2").fill("rign")
    page.get_by_role("button", name="Start").click()
    expect(page.get_by_role("alert")).to_contain_text("did you mean 'ring'")
    expect(page.get_by_label("Recommender 2")).to_have_value("rign")
    page.get_by_label("Recommender 2").fill("ring")
    page.get_by_label("Weight 2").fill("")
    page.get_by_label("Name 3").fill("third")
    page.get_by_role("button", name="Start").click()
    expect(page.locator("#change .problem")).to_contain_text("Row 2 needs a weight")
    page.get_by_label("Weight 2").fill("1")
    page.get_by_role("button", name="Start").click()
    expect(page.locator("#change .problem")).to_contain_text("Row 3 needs a recommender")
    page.get_by_label("Name 3").fill("")
    page.get_by_role("button", name="Start").dblclick()
    expect(page.locator("#verdict h2")).to_have_text("Too early to tell")
    page.get_by_label("Weight of ring").fill("0")
    page.get_by_role("button", name="Reweight").click()
    expect(page.locator("form .problem")).to_contain_text("At least two variants")
    expect(page.get_by_label("Weight of ring")).to_have_value("0")
    expect(page.locator("body")).to_have_attribute("data-refresh", "")
    page.get_by_label("Weight of ring").fill("3")
    page.get_by_role("button", name="Reweight").click()
    expect(page.locator("#table-log")).to_contain_text("control 25%, ring 75%")
    page.get_by_label("Serve to everyone").select_option("ring")
    page.get_by_role("button", name="Promote").click()
    page.get_by_role("button", name="Go back to").click()
    expect(page.locator("#table-log tbody tr")).to_have_count(4)
    assert [row[3] for row in rows(page, "log")] == ["reset", "promote", "reweight", "start"]


def test_a_change_needs_the_pages_token_and_the_phase_it_saw(system, busy):
    path, token = f"/experiment?publisher={busy.publisher}", "ab" * 16
    plain = {"Content-Type": "application/x-www-form-urlencoded"}
    signed = plain | {"Cookie": f"readnext_xsrf={token}"}
    for fields, headers, status in (
        ("after=1", plain, 403),
        (f"after=1&_xsrf={'cd' * 16}", signed, 403),
        (f"after=1&_xsrf={token}", signed | {"Sec-Fetch-Site": "same-site"}, 403),
        (f"after=1&_xsrf={token}", signed | {"Origin": "http://news.example"}, 403),
        (f"after=0&_xsrf={token}", signed, 400),
    ):
        assert system.http("POST", path, f"action=stop&{fields}", headers)[0] == status
    with system.stores() as stores:
        assert len(ExperimentStore(stores.mongo).log(busy.publisher)) == 1


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("/?range=2h", "Unknown range"),
        ("/?from=yesterday", "is not a time"),
        ("/?from=2020-01-02&until=2020-01-01", "must end after"),
        ("/health?from=1980-01-01&until=8000-01-01", "ten years"),
        ("/breakdowns?csv=x", "Unknown table"),
        ("/experiment?phase=99", "No experiment ran"),
        ("/preview?limit=101", "between 1 and 100"),
    ],
)
def test_a_bad_address_is_refused_by_cause(system, busy, query, cause):
    status, text = system.http("GET", f"{query}&publisher={busy.publisher}")
    assert (status, cause in text, 'class="filters"' in text) == (400, True, True)


def test_metrics_are_for_prometheus(system, busy):
    status, text = system.http("GET", "/metrics")
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def value(name, **labels):
        [found] = [
            s.value for s in samples if s.name == f"readnext_{name}" and labels.items() <= s.labels.items()
        ]
        return found

    own = {"publisher": busy.publisher, "recommender": "popular"}
    assert (status, value("requests_total", **own), value("clicks_total", **own)) == (200, 250, 25)
    assert value("reply_seconds_bucket", le="0.1", **own) <= value("reply_seconds_count", **own) == 250
    assert (value("members", role="gateway"), value("store_up", store="mongodb")) == (2, 1)
    assert value("list_age_seconds", publisher=busy.publisher, list="popular") < 30
    assert value("error_notifications_total", code="<i>7") == 1


def test_a_placement_is_made_ruled_previewed_and_reported(page, system, site):
    site.publish(1, 2, 3)
    for article, category in enumerate(("Sport", "Sport", "News"), 1):
        site.view(article, categories=(category,))
    eventually(lambda: "Story 2" in system.http("GET", f"/articles?publisher={site.publisher}")[1])
    page.goto(f"/placements?publisher={site.publisher}")
    page.get_by_label("Name").fill("sport")
    page.get_by_label("Filters").fill(f"category:sport\n{MARKUP}")
    page.get_by_label("ORP widget ids").fill("5")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("alert")).to_contain_text("Cannot read the filter")
    page.get_by_label("Filters").fill(f"category:sport\n-author:{MARKUP}")
    page.get_by_role("button", name="Save").click()
    page.get_by_label("Edit sport").click()
    expect(page.get_by_label("Filters")).to_have_value(f"category:sport\n-author:{MARKUP}")

    page.goto(f"/rules?publisher={site.publisher}")
    blocking = page.locator("form", has_text="Block the article")
    blocking.get_by_label("Article").fill("2")
    blocking.get_by_label("Placement").select_option("sport")
    blocking.get_by_role("button").click()
    expect(page.locator("#table-rules")).to_contain_text("in the placement sport")
    system.settle()
    assert (site.ask(widget="5"), len(site.ask())) == ([1], 3)

    page.goto(f"/preview?publisher={site.publisher}&placement=sport")
    expect(page.locator("#table-list-1 tr:not(.aside) td.of-article")).to_have_text(["1"])
    system.settle()
    page.goto(f"/?publisher={site.publisher}")
    expect(page.locator("#table-placement td.of-slots")).to_have_text(["3", "1"])
    page.get_by_role("combobox", name="Placement").select_option("sport")
    expect(page.locator("#table-recommender td.of-slots")).to_have_text(["1"])

    page.goto(f"/placements?publisher={site.publisher}")
    page.get_by_label("Remove sport").click()
    expect(page.locator("td.of-name")).to_have_text(["default"])
