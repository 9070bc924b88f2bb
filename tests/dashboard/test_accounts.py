"""Who may see and change what."""

import html
import re
from zipfile import ZipFile

from typer.testing import CliRunner

from readnext import cli
from readnext.dashboard.page import Page
from readnext.experiments.phases import Variant
from readnext.operations.backups import back_up
from readnext.storage.mongo.dashboard import Incident, Incidents
from readnext.storage.mongo.editorial import RuleStore
from readnext.storage.mongo.experiments import ExperimentStore
from tests.dashboard.realistic_site import article
from tests.support import now


def paths():
    kinds = [Page]
    for kind in kinds:
        kinds += kind.__subclasses__()
    return [kind.path for kind in kinds if hasattr(kind, "path")]


def test_no_page_download_or_metric_has_another_publishers_data(news):
    ask, rival = news.dashboard.ask, news.rival.publisher
    variants = [Variant("rival-a", "popular"), Variant("rival-b", "most-recent")]
    ExperimentStore(news.stores.mongo).change(rival, "rival", lambda phase: phase.start("rival", variants))
    Incidents(news.stores.mongo).record(Incident("A rival's lists are missing", now(), now(), [rival]))
    assert ask("root", f"/rules?publisher={rival}", {"action": "max-age", "age": "9d"})[0] == 303
    assert len(paths()) >= 8
    for path in [*paths(), "/metrics"]:
        assert rival in ask("root", f"{path}?publisher={rival}")[1]
        for name in ("admin", "analyst"):
            status, text = ask(name, path)
            links = map(html.unescape, set(re.findall(r'class="download" href="([^"]*)"', text)))
            downloads = [ask(name, link) for link in links]
            assert {status, *(status for status, _ in downloads)} == {200}
            assert "rival" not in text + "".join(text for _, text in downloads)
        if path != "/metrics":
            for query in (f"publisher={rival}", f"publisher={news.own.publisher}&publisher={rival}&csv=time"):
                assert ask("admin", f"{path}?{query}")[0] == 403
            assert ask("admin", f"{path}?publisher={rival}", {"action": "stop", "after": "1"})[0] == 403
    samples = [line for line in ask("admin", "/metrics")[1].splitlines() if not line.startswith("#")]
    assert samples
    assert all(f'publisher="{news.own.publisher}"' in line for line in samples)
    assert ask("admin", f"/articles?article={article(1, 'rival.example')['url']}")[0] == 400
    for path, whole_system in (
        ("/", "Error notifications"),
        ("/health", "Processes"),
        ("/health", "archived"),
    ):
        assert [whole_system in ask(name, path)[1] for name in ("root", "admin")] == [True, False]
    assert ask("admin", "/?csv=error")[0] == 400
    assert len(ExperimentStore(news.stores.mongo).log(rival)) == 1


def test_each_role_changes_only_its_own_and_the_log_names_it(news):
    ask, own = news.dashboard.ask, news.own.publisher
    rule, placement = {"action": "max-age", "age": "900d"}, {"action": "set", "name": "box"}
    names = "viewer", "editor", "admin"
    assert [ask(name, "/rules", rule | {"publisher": "x"})[0] for name in names] == [403, 303, 303]
    assert [ask(name, "/articles", rule)[0] for name in names] == [403, 303, 303]
    assert [ask(name, "/placements", placement)[0] for name in names] == [403, 403, 303]
    assert [ask(name, "/experiment", {"action": "stop"})[0] for name in names] == [403, 403, 400]
    with_file = placement | {"fallback": "content-entities:tagger=mine"}
    assert "only an admin of all publishers" in ask("admin", "/placements", with_file)[1]
    assert [rule.kind for rule in RuleStore(news.stores).rules(own)] == ["max-age"]
    assert ask("admin", "/placements", placement | {"action": "remove"})[0] == 303
    assert ask("editor", "/rules", {"action": "remove", "kind": "max-age"})[0] == 303
    assert "editor (dashboard),Removed max-age" in ask("viewer", "/rules?csv=changes")[1]
    assert not [path for path in paths() if 'method="post"' in ask("viewer", path)[1]]


def test_accounts_are_managed_by_command_and_backed_up_without_their_passwords(system, news, tmp_path):
    def run(*words, password=None):
        return CliRunner().invoke(cli.build(), ["account", *words, "--dir", str(system.folder)], password)

    def status(password, publisher="7"):
        return news.dashboard.ask("ana", f"/rules?publisher={publisher}", password=password)[0]

    assert "either --publisher" in str(run("add", "ana", password="first secret\n").exception)
    assert "between 8 and" in str(run("add", "ana", "--publisher=7", password="short\n").exception)
    assert run("add", "ana", "--publisher=7", password="first: sécret\n").exit_code == 0
    assert "exists" in str(run("add", "ana", "--all-publishers", password="other secret\n").exception)
    assert [status("first: sécret"), status("first: sécret", "8"), status("wrong")] == [200, 403, 401]
    assert run("change", "ana", "--password", "--all-publishers", password="next secret\n").exit_code == 0
    assert [status("first: sécret"), status("next secret", "8")] == [401, 200]
    assert re.search("ana +viewer +all publishers", run("list").output)
    back_up(news.stores, tmp_path / "backup.zip")
    with ZipFile(tmp_path / "backup.zip") as backup:
        saved = backup.read("dashboard_accounts.bson")
    assert (b"ana" in saved, b"next secret" in saved) == (True, False)
    assert run("remove", "ana").exit_code == 0
    assert status("next secret") == 401
