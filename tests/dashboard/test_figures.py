"""Every way to a figure gives the same one, and the menus name the figures that are shown."""

import html
import json
import re
from datetime import datetime, timedelta
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from hypothesis import example, given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect
from typer.testing import CliRunner

from readnext import cli
from readnext.durations import HOUR, SECOND
from readnext.storage.mongo.dashboard import Accounts
from tests.dashboard.realistic_site import AUTUMN, count_past_traffic
from tests.dashboard.support import records, rows


def sums(found, *keys):
    return tuple(sum(int(row[key]) for row in found) for key in keys)


@settings(max_examples=6)
@example(0, 7 * 1440, 67 * 1440, None)
@example(1, 13 * 1440 + 20, 1500, "ring")
@given(
    st.integers(0, 1),
    st.integers(0, 16 * 1440),
    st.integers(61, 3000) | st.integers(3000, 200 * 1440),
    st.sampled_from([None, "ring"]),
)
def test_tiles_tables_charts_downloads_and_the_report_agree(system, news, which, begins, minutes, spec):
    publisher, zone = list(news.zones.items())[which]
    since = datetime(2025, 10, 19, tzinfo=ZoneInfo(zone)) + timedelta(minutes=begins)
    until = since + timedelta(minutes=minutes)
    start, end = (round(each.timestamp() * SECOND) for each in (since, until))
    inside = [
        is_clicked
        for time, recommender, is_clicked in news.past[publisher]
        if start // HOUR <= time // HOUR <= (end - 1) // HOUR and spec in (None, recommender)
    ]
    truth = requests, clicks = len(inside), sum(inside)
    query = {
        "publisher": publisher,
        "recommender": spec or "",
        "from": f"{since:%FT%R}",
        "until": f"{until:%FT%R}",
    }

    def get(path, csv=""):
        status, text = news.dashboard.ask("analyst", f"{path}?{urlencode(query | {'csv': csv})}")
        assert status == 200
        return records(text) if csv else text

    def cells(text, table):
        body = text.partition(f'id="table-{table}"')[2].partition("</section>")[0]
        found = (re.findall(rf'<td class="of-{key} number">(\d+)', body) for key in ("requests", "clicks"))
        return tuple(sum(map(int, each)) for each in found)

    overview, breakdowns, health = map(get, ("/", "/breakdowns", "/health"))
    assert len({re.search('id="range".*', text)[0] for text in (overview, breakdowns, health)}) == 1
    assert (f"{clicks} ÷ {requests} requests" if requests else "Nothing matches") in overview
    assert f"÷ {requests} replies" in health
    assert {cells(overview, "recommender"), cells(overview, "publisher"), cells(breakdowns, "hour")} == {
        truth
    }
    for chart in (json.loads(html.unescape(each)) for each in re.findall('data-chart="([^"]*)"', overview)):
        table = get("/", f"chart-{chart['id']}")
        assert [datetime.fromisoformat(row["time"]).timestamp() for row in table] == chart["times"]
        for line in chart["lines"]:
            assert [float(row[line["label"]]) if row[line["label"]] else None for row in table] == line[
                "values"
            ]
        if chart["id"] == "traffic":
            assert sums(table, "Requests", "Clicks") == truth
    options = [f"--publisher={publisher}", f"--from={since.isoformat()}", f"--until={until.isoformat()}"]
    options += [f"--dir={system.folder}", "--csv", *([f"--recommender={spec}"] if spec else [])]
    for path, table in (("/", "recommender"), ("/breakdowns", "weekday"), ("/breakdowns", "article")):
        download = get(path, table)
        assert (
            records(CliRunner().invoke(cli.build(), ["report", f"--by={table}", *options]).stdout) == download
        )
        assert sums(download, "slots" if table == "article" else "requests", "clicks") == (
            requests * (6 if table == "article" else 1),
            clicks,
        )


def test_over_a_thousand_articles_download_whole(news):
    path = f"/breakdowns?publisher={next(iter(news.zones))}"
    assert "Showing 10 of 1,200 rows" in news.dashboard.ask("analyst", path)[1]
    assert len(records(news.dashboard.ask("analyst", f"{path}&csv=article")[1])) == 1200


def test_the_menus_name_the_figures_after_back_and_beside_a_half_typed_date(log_in, news, tmp_path):
    page = log_in("analyst", "/")
    page.screenshot(path=tmp_path / "quiet-1280.png", full_page=True)
    menu = page.locator("[name=recommender]")
    menu.select_option("ring")
    page.wait_for_url(re.compile("ring"))
    expect(menu).to_be_focused()
    page.go_back(wait_until="commit")
    expect(menu).to_have_value("")
    expect(page.locator("#ctr")).to_contain_text("400 requests")
    page.get_by_text("Dates").click()
    page.locator("[name=from]").press_sequentially("10")
    menu.select_option("ring")
    page.wait_for_url(re.compile("ring"))
    page.goto("/?from=2025-11-02T00:00&until=2025-11-01T00:00")
    expect(page.get_by_role("alert")).to_contain_text("must end after")
    expect(page.locator("[name=from]")).to_have_value("2025-11-02T00:00")
    expect(page.locator("#updated")).to_have_text("Not updating")


def test_many_publishers_stand_by_size_with_a_total_for_each_recommender(log_in, system, news):
    ids = [f"many-{news.own.publisher}-{number:02}" for number in range(28)]
    for number, id in enumerate(ids, 1):
        count_past_traffic(system, news.stores, id, [AUTUMN + at * SECOND for at in range(number)], slots=1)
    accounts = Accounts(news.stores.mongo)
    accounts.save(accounts.named("analyst")._replace(name="group", publishers=tuple(ids)))
    page = log_in("group", "/")
    assert [row[0] for row in rows(page, "publisher")] == ids[::-1]
    assert sum(int(row[1]) for row in rows(page, "totals")) == sum(range(29))
    expect(page.locator("main")).to_contain_text("The 8 busiest of 28 publishers")


def test_an_empty_page_names_the_port_that_it_was_reached_on(news):
    assert f"{news.dashboard.url}/orp" in news.dashboard.ask("root", "/?publisher=silent")[1]
