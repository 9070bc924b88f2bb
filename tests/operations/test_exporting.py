import csv
from contextlib import suppress
from datetime import UTC, datetime
from itertools import count

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import readnext
from readnext.durations import DAY, HOUR, MINUTE
from readnext.errors import UserError
from readnext.feed import sources
from readnext.feed.messages import View
from readnext.lab.simulator import SimulatedSite
from readnext.operations import exporting
from readnext.operations.exporting import Selection
from readnext.operations.importing import Importer
from readnext.storage.mongo.import_versions import ImportVersion
from readnext.storage.redis.streams import position_at
from tests.api_support import Api
from tests.support import eventually, now


@pytest.fixture
def stores(system):
    with system.stores() as stores:
        yield stores


def test_tables_evaluate_to_the_same_figures_as_the_orp_log(system, site, stores, tmp_path):
    for message in SimulatedSite(site.publisher).log(now() - HOUR, 500):
        system.send(message)
    site.publish(1050, withdrawn=True)
    for n in range(30):
        site.view(1040 + n % 7, reader=1 + n % 4)
    options = "export", "--publisher", site.publisher
    (log := tmp_path / "orp.log").write_text(system.run(*options).stdout)
    done = system.run(*options, "--format", "parquet", "--to", str(tmp_path / "parquet"))
    assert done.returncode == 0 and "Rows added" in done.stderr, done.stderr
    recommenders = ["read-next", "popular-hour", "popular-category", "clicked", "most-recent", "itemcf-llr"]
    expected = readnext.evaluate(log, recommenders)
    assert expected["hr@6"].min() > 0 and expected["ctr"].min() > 0
    for format in "csv", "jsonl":
        exporting.export(stores, tmp_path / format, Selection(format, site.publisher))
    for format in "parquet", "csv", "jsonl":
        assert_frame_equal(readnext.evaluate(tmp_path / format, recommenders), expected, check_exact=True)
        assert readnext.evaluate(tmp_path / format / "views", "read-next")["hr@6"][0] > 0


def test_a_click_joins_its_slot_and_no_cell_is_a_formula(system, stores, tmp_path):
    api = Api(system)
    api.publish("-a", title='=HYPERLINK("x");@y\x1b', text="")
    api.publish("b", "c")
    reply = api.reply(reader="+r", article="c", limit=2)
    clicked = reply["items"][1]["id"]
    api.report({"type": "click", "reader": "+r", "article": clicked, "reply": reply["id"]})
    api.settle()
    for format in "parquet", "csv":
        exporting.export(stores, tmp_path / format, Selection(format, api.publisher))
    slots, clicks = (pl.read_parquet(tmp_path / "parquet" / table) for table in ("replies", "clicks"))
    assert slots["recommended"].to_list() == [item["id"] for item in reply["items"]]
    earned = slots.join(clicks, left_on=["reply", "recommended"], right_on=["reply", "clicked"], how="semi")
    assert earned.select("slot", "reader").rows() == [(2, "+r")]
    assert abs((datetime.now(UTC) - earned["time"][0]).total_seconds()) < 600
    lines = (file.read_text("utf-8-sig").splitlines() for file in (tmp_path / "csv").glob("*/*.csv"))
    cells = {cell for own in lines for row in csv.reader(own) for cell in row}
    assert {"'-a", "'+r", "'=HYPERLINK(\"x\");'@y\\u001b"} <= cells
    assert not [cell for cell in cells if cell.startswith(tuple("=+-@"))]


def past_views(publisher, articles, age=3 * DAY):
    return [View(publisher, now() - age + n, reader="r", article=str(id)) for n, id in enumerate(articles)]


def test_each_run_adds_what_is_new_once_however_late_and_wherever_the_last_stopped(
    site, stores, tmp_path, monkeypatch, caplog
):
    def export():
        exporting.export(stores, tmp_path, Selection("parquet", site.publisher))
        return sorted(map(int, pl.read_parquet(tmp_path / "views")["article"]))

    def stop_at_second_part(self):
        if self._state.parts == parts + 2:
            raise KeyboardInterrupt
        save(self)

    assert export() == []
    site.view(1)
    assert export() == export() == [1]
    site.view(2, time=now() - 2 * DAY)
    Importer(stores).run(past_views(site.publisher, range(3, 10)))
    for article in range(10, 17):
        site.view(article)
    monkeypatch.setattr(exporting, "PART_ROWS", 3)
    save = exporting._Exporter._save_state
    with monkeypatch.context() as patch:
        patch.setattr(exporting._Exporter, "_save_state", stop_at_second_part)
        for parts in range(2, 6):  # noqa: B007
            with pytest.raises(KeyboardInterrupt):
                export()
    assert export() == list(range(1, 17))
    assert max(len(pl.read_parquet(file)) for file in (tmp_path / "views").iterdir()) == 3

    Importer(stores).run(past_views(site.publisher, [17], age=9 * DAY))
    (running := ImportVersion(stores, site.publisher)).begin()
    assert export() == list(range(1, 17)) and "unfinished import" in caplog.text
    running.finish()
    assert export() == list(range(1, 18))
    assert [int(view.article) for view in sources.read([tmp_path])][:3] == [17, 3, 4]


@pytest.mark.parametrize("stop", range(1, 8))
def test_files_may_be_moved_away_wherever_a_run_stopped(site, stores, tmp_path, monkeypatch, stop):
    def release_or_stop(path):
        release(path)
        if next(calls) == stop:
            raise KeyboardInterrupt

    def export_and_take():
        with suppress(KeyboardInterrupt):
            exporting.export(stores, tmp_path, Selection("parquet", site.publisher))
        for file in tmp_path.glob("views/*.parquet"):
            yield from pl.read_parquet(file)["article"]
            file.unlink()

    site.view(1)
    release, calls = exporting._release, count(1)
    monkeypatch.setattr(exporting, "_release", release_or_stop)
    assert [*export_and_take(), *export_and_take()] == ["1"]


def test_an_import_leaves_out_the_views_that_retention_would_delete(site, stores):
    counts = Importer(stores, 2 * DAY).run(
        past_views(site.publisher, [1]) + past_views(site.publisher, [2], DAY)
    )
    assert (counts.past_retention, counts.views) == (1, 1)


def test_a_folder_in_other_use_is_refused(system, site, stores, tmp_path):
    exporting.export(stores, tmp_path / "one", Selection("csv", site.publisher))
    with pytest.raises(UserError, match="begun with another"):
        exporting.export(stores, tmp_path / "one", Selection("jsonl", site.publisher))
    with pytest.raises(UserError, match="holds other files"):
        exporting.export(stores, tmp_path, Selection("csv"))
    assert "--to" in system.run("export", "--format", "csv").stderr
    new = "export", "--to", str(tmp_path / "new")
    assert "unknown publisher" in system.run(*new, "--publisher", "nobody's").stderr
    assert "later than --from" in system.run(*new, "--from", "2027-01-02", "--until", "2027-01-01").stderr


def test_from_skips_the_older_archive_and_still_finds_an_import_that_was_put_early(site, stores):
    archive, start = stores.archive, now() - 10 * MINUTE
    Importer(stores).run(
        past_views(site.publisher, range(300), age=5 * DAY) + past_views(site.publisher, [300], MINUTE)
    )
    early = position_at(now() - DAY)  # as on a system that had been stopped since then
    archive.messages.update_one(
        {"publisher": site.publisher, "stamp": {"$gte": start}}, {"$set": {"position": early}}
    )
    site.view(301)

    def exported():
        return [each.message.article for each in archive.deliveries(site.publisher, start)]

    eventually(lambda: exported() == ["300", "301"])
    stores.mongo.command("profile", 2)
    try:
        exported()
    finally:
        stores.mongo.command("profile", 0)
    query = {"command.filter.publisher": site.publisher, "command.filter.stamp": {"$exists": True}}
    [read] = stores.mongo["system.profile"].find(query)
    stores.mongo["system.profile"].drop()
    assert read["docsExamined"] == 2
