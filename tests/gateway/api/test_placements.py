"""Placements that are made while the system runs, and newsletters."""

import json

from readnext.feed.messages import Request
from readnext.feed.orp import encoder, form
from readnext.storage.mongo.experiments import ExperimentStore
from readnext.storage.redis import keys, lists
from tests.api_support import Api
from tests.support import LONG_DEADLINE, Running, eventually

CRAWLER = {"User-Agent": "facebookexternalhit/1.1"}


def place(api, name, **settings):
    """Returns once its own recommender answers, and not its fallback."""
    api.ok("PUT", f"placements/{name}", settings)
    if (spec := settings.get("recommender", "newest")) != "newest":
        with api.system.stores() as stores:
            wanted = api.publisher, spec
            eventually(lambda: wanted in {(s.publisher, s.owner) for s in lists.statuses(stores.redis)}, 120)
    api.settle()


def views(api, **times):
    api.report(*({"type": "view", "article": id} for id, count in times.items() for _ in range(count)))


def test_each_placement_has_its_own_recommender_and_they_share_models(api, system):
    for day, id in enumerate(("old", "mid", "new"), 1):
        api.put(id, published_at=f"2020-01-0{day}T00:00:00Z")
    views(api, old=5, mid=3, new=1)
    place(api, "most-read", recommender="popular")
    place(api, "also", recommender="popular", filter=["-category:none"])
    place(api, "latest", recommender="newest")
    assert api.ask(placement="most-read") == api.ask(placement="also") == ["old", "mid", "new"]
    assert api.ask(placement="latest") == ["new", "mid", "old"]
    assert {(each["placement"], each["filled_by"][0]) for each in system.replies(api.publisher)} == {
        ("most-read", "popular"),
        ("also", "popular"),
        ("latest", "newest"),
    }
    with system.stores() as stores:
        owners = [each.owner for each in lists.statuses(stores.redis, api.publisher)]
    assert owners.count("popular") == 1


def test_a_public_key_cannot_lift_a_filter(api):
    api.put("paid", properties={"paywall": True})
    api.put("old", published_at="2020-01-01T00:00:00Z")
    api.put("free")
    api.rule("pin", "paid", 10**7)
    place(api, "open", filter=["-paywall:true"], max_age="1d", widgets=["w"])
    tries = (
        {},
        {"filter": "paywall:true|-paywall:true"},
        {"max_age": "9999d"},
        {"candidates": "paid,old,free"},
    )
    for query in tries:
        for headers in (None, CRAWLER):
            reply = api.reply(api.public, headers, placement="open", **query)
            assert [item["id"] for item in reply["items"]] == ([] if "filter" in query else ["free"])
    assert api.ask(api.public, widget="w") == ["free"]
    assert api.ask(api.public)[0] == "paid"
    place(api, "default", filter=["-paywall:true"])
    assert {*api.ask(api.public)} == {*api.ask(api.public, placement="default")} == {"free", "old"}


def test_commands_make_a_placement_for_an_orp_widget_and_reports_split_by_it(system, site):
    api = Api(system, site.publisher)
    api.put("1", language="de")
    api.put("2", language="en")
    api.put("3", language="en")

    def run(*words):
        done = system.run(*words)
        assert done.returncode == 0, done.stderr
        return done

    api.settle()
    options = "--filter", "-language:de", "--filter", "-paywal:true", "--widget", "77"
    assert "no article has paywal:true" in run("placement", "set", api.publisher, "box", *options).stderr
    run("rule", "block", api.publisher, "2", "--placement", "box")
    api.settle()
    assert (site.ask(widget="77"), sorted(site.ask(widget="78"))) == ([3], [1, 2, 3])
    api.report({"type": "click", "article": "3", "reply": api.reply(placement="box")["id"]})
    api.settle()

    def report(*options):
        return json.loads(run("report", "--publisher", api.publisher, "--json", *options).stdout)

    rows = [(row["placement"], row["requests"], row["clicks"]) for row in report("--by", "placement")]
    assert rows == [("box", 2, 1), ("default", 1, 0)]
    assert [(row["article"], row["slots"]) for row in report("--by", "article", "--placement", "box")] == [
        ("3", 2)
    ]

    run("placement", "remove", api.publisher, "box")
    api.settle()
    assert api.call("GET", "recommendations?placement=box").status == 404
    assert api.ok("GET", "rules")["rules"] == []


def test_an_orp_request_for_an_unknown_placement_is_refused_and_its_view_counts(system, site):
    site.publish(1, 2)
    system.settle()
    request = Request(site.publisher, reader="7", article="1", placement="defualt")
    status, text = system.post(form.wrap(*encoder.to_exact_body(request)))
    assert (status, "did you mean 'default'" in text) == (404, True)
    assert site.ask(reader=7) == [2]


SETTINGS = """
gateways = 1
recommender = "most-recent"

[publishers.7.placements.most-read]
recommender = "popular:window=6h"
filter = ["-paywall:true", "language:de|en"]
max_age = "2d"
widgets = [77]
"""


def test_a_placement_in_the_settings_file_is_served_explained_and_kept_from_the_api(tmp_path):
    with Running(tmp_path, LONG_DEADLINE + SETTINGS) as system:
        api = Api(system, "7")
        api.put("1", language="de")
        api.put("2", language="en")
        api.put("3", language="de", properties={"paywall": True})
        api.put("4", language="fr")
        api.put("5", language="de", published_at="2020-01-01T00:00:00Z")
        views(api, **{"1": 2, "2": 1, "3": 5, "4": 5, "5": 5})
        api.settle()
        assert api.ask(api.public, placement="most-read") == ["1", "2"]
        assert system.site("7").ask(widget="77") == [1, 2]
        assert len(api.ask()) == 5
        assert [api.call(way, "placements/most-read", {}).status for way in ("PUT", "DELETE")] == [409, 409]

        for option in ("--placement=most-read", "--widget=77"):
            found = json.loads(system.run("explain", "--publisher", "7", option, "--json").stdout)
            assert found["recommender"].startswith("popular")
            assert [each["article"] for each in found["listed"]] == ["1", "2"]
            assert {each["article"]: each["reason"] for each in found["filtered"]} == {
                "3": "does not pass the filter",
                "4": "does not pass the filter",
                "5": "not recommendable",
            }
        refusal = system.run("explain", "--publisher", "7", "--placement", "most-red").stderr
        assert "did you mean 'most-read'" in refusal


def test_the_api_keeps_a_placement_and_its_rules_and_refuses_what_cannot_be(api, system):
    settings = {"filter": ["language:de"], "widgets": ["1"]}
    assert api.ok("PUT", "placements/home", settings) == api.ok("GET", "placements/home") == settings
    rule = {"kind": "cap", "count": 1, "placement": "home"}
    assert api.ok("POST", "rules", rule) == rule
    for method, path, body, status, words in (
        ("PUT", "placements/other", {"recommender": "trendng"}, 409, "did you mean 'trending'"),
        ("PUT", "placements/other", {"fallback": ["content-entities:tagger=mine"]}, 403, "tagger"),
        ("PUT", "placements/other", {"widgets": ["1"]}, 409, "both"),
        ("PUT", "placements/home", {"filter": ["de"]}, 400, "NAME:VALUE"),
        ("PUT", "placements/a%0A", {}, 400, "name"),
        ("DELETE", "placements/hom", None, 404, "did you mean 'home'"),
        ("POST", "rules", rule | {"placement": "hom"}, 404, "did you mean 'home'"),
        ("DELETE", "rules/cap", None, 404, "no rule"),
    ):
        answer = api.call(method, path, body)
        assert (answer.status, words in answer.body["error"]) == (status, True), answer.body
    assert api.ok("DELETE", "rules/cap?placement=home") == {"rules": []}
    assert api.ok("GET", "placements") == {"placements": {"default": {}, "home": settings}, "configured": []}
    name = keys.of_publisher(api.publisher).lists(api.publisher, "_placements")
    with system.stores() as stores:
        before = stores.redis.hget(name, "all")
        assert stores.redis.delete(name)
        eventually(lambda: stores.redis.hget(name, "all") == before)


def test_newsletters_leave_out_what_each_has_read_and_use_up_no_cap(api, system):
    api.publish(*"abc")
    api.put("paid", properties={"paywall": True})
    readers = [f"r-{n}" for n in range(1000)]
    api.report(
        *({"type": "view", "reader": id, "article": "abc"[n % 3]} for n, id in enumerate(readers[:900]))
    )
    place(api, "mail", filter=["-paywall:true"])
    made = api.ok("POST", "newsletters", {"readers": readers, "placement": "mail"})["lists"]
    assert [each["reader"] for each in made] == readers
    for n, each in enumerate(made):
        assert {item["id"] for item in each["items"]} == {*"abc"} - ({"abc"[n % 3]} if n < 900 else {*""})

    def first(reader):
        return api.ok("POST", "newsletters", {"readers": [reader], "limit": 1})["lists"][0]["items"][0]["id"]

    api.rule("block_article", "paid")
    for _ in range(6):
        first("new")
    api.settle()
    with system.stores() as stores:
        assert lists.read_reader(stores.redis, api.publisher, "new", 0).notes == {}
    assert api.archived(Request) == []
    for _ in range(5):
        api.ask(reader="new", candidates="a,b")
    eventually(lambda: first("new") == "c")  # a cap that pages have used up is honoured
    assert api.call("POST", "newsletters", {"readers": [*readers, "more"]}).status == 400


def test_related_goes_by_the_publishers_vectors(api):
    for id, vector in {"strike": [9, 1, 0], "dockers": [8, 2, 0], "opera": [0, 0, 5]}.items():
        api.put(id, vector=vector)
    place(api, "more", recommender="related", fallback=["newest"])
    # Its fallback answers until the new model has started.
    eventually(lambda: api.ask(placement="more", article="strike") == ["dockers", "opera"], 120)


def test_diversity_gives_pages_different_lists(api, system):
    api.publish(*map(str, range(40)))
    place(api, "latest", recommender="newest")
    before = {id for page in range(5) for id in api.ask(placement="latest", article=str(page))}
    system.run("placement", "set", api.publisher, "latest", "--diversity", "0.7")
    api.settle()
    after = {id for page in range(5) for id in api.ask(placement="latest", article=str(page))}
    assert len(after) > len(before) + 4
    assert api.call("PUT", "placements/latest", {"diversity": 2}).body["field"] == "diversity"


def test_a_placements_experiment_shows_in_its_list_and_ends_with_it(api, system):
    api.publish("a", "b")
    place(api, "box", recommender="newest")
    system.run(
        "experiment", "start", api.publisher, "trial", "x=trending", "y=read-next", "--placement", "box"
    )
    eventually(lambda: "(in an experiment)" in system.run("placement", "list", api.publisher).stdout)
    api.ok("DELETE", "placements/box")
    with system.stores() as stores:
        assert not ExperimentStore(stores.mongo).latest(api.publisher, "box").specs


def test_a_click_in_a_list_counts_though_its_page_is_no_article(api):
    api.publish("a")
    click = {"type": "click", "article": "https://news.example/quiz"}
    reply = api.reply(api.public)["id"]
    assert api.report(click, click | {"reply": reply}, key=api.public) == {"accepted": 1, "ignored": 1}
    api.settle()
    assert api.ask() == ["a"]
