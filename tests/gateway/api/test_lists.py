"""Filters, reranking and paging, through the API."""

import pytest


def address(n):
    return f"https://news.example/politics/2027/01/a-long-headline-about-the-harbour,{n}.html"


def test_filters_combine_and_ignore_case(api):
    api.put("a", language="de-AT", author="Ann Lee", categories=["Sport"], properties={"paywall": True})
    api.put("b", language="en", categories=["sport"], properties={"paywall": False, "tier": 2})
    api.put("c", language="de", properties={"tier": 2.0}, published_at="2020-01-01T00:00:00Z")
    api.settle()
    for query, expected in (
        ({"filter": "language:de"}, "ac"),
        ({"filter": "-paywall:true"}, "bc"),
        ({"filter": ["tier:2", "language:en|fr"]}, "b"),
        ({"filter": "author:ann lee|language:en"}, "ab"),
        ({"filter": "-language:de|en"}, ""),
        ({"filter": "category:SPORT"}, "ab"),
        ({"category": "SPORT"}, "ab"),
        ({"max_age": "30d", "filter": ""}, "ab"),
    ):
        assert sorted(api.ask(api.public, **query)) == [*expected], query


@pytest.mark.parametrize(
    ("query", "status", "words"),
    [
        ("filter=paywall", 400, "NAME:VALUE"),
        ("filter=a:" + "|".join("x" * 51), 400, "at most 50"),
        ("max_age=7", 400, "no unit"),
        ("cursor=abc", 400, "cursor"),
        ("placement=defualt", 404, "did you mean 'default'"),
        ("exclude=" + "," * 6000, 400, "over 1,000"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_mistake_is_named(api, query, status, words):
    answer = api.call("GET", f"recommendations?{query}")
    assert (answer.status, answer.body["field"]) == (status, query.partition("=")[0])
    assert words in answer.body["error"]


def test_long_lists_of_addresses_are_taken(api):
    addresses = list(map(address, range(1000)))
    api.publish(*addresses)
    first = api.ask(limit=40)
    for prefix in ("", "https://"):
        others = {*api.ask(limit=46, exclude=",".join(prefix + id for id in first))}
        assert len(others) == 46 and others.isdisjoint(first)
    posted = api.ok("POST", "recommendations", {"exclude": addresses[2:]}, api.public)
    assert {"https://" + item["id"] for item in posted["items"]} == {*addresses[:2]}


def test_candidates_come_in_the_readers_order_and_alone(api):
    api.publish(*"abcdefghij")
    views = [(f"r-{n}", id) for id, times in (("b", 9), ("j", 7), ("d", 4)) for n in range(times)]
    api.report(*({"type": "view", "reader": reader, "article": id} for reader, id in views))
    api.settle()
    reply = api.reply(candidates="a,b,c,d,e,f,g,h,unknown")
    listed = [item["id"] for item in reply["items"]]
    assert (listed[0], sorted(listed), reply["next"]) == ("b", [*"abcdefgh"], None)
    assert api.ask(candidates="a,b,d", reader="r-8") == ["d", "a"]
    assert api.ask(candidates="unknown") == api.ask(candidates="") == []
    assert api.ok("POST", "recommendations", {"candidates": []})["items"] == []


def test_a_number_after_a_comma_in_an_address_is_not_taken_for_an_id(api):
    api.put("a", url=(with_commas := "https://news.example/politics/0,1518,77,00.html"))
    api.put("b", url="https://news.example/b")
    api.publish("77")
    assert api.ask(candidates=with_commas) == ["a"]
    assert sorted(api.ask(exclude=with_commas)) == ["77", "b"]
    assert api.ask(exclude="https://news.example/b?utm_source=x,77") == ["a"]
    assert api.ask(exclude="b, 77") == api.ask(exclude="77, https://news.example/b") == ["a"]


def test_pages_never_repeat_while_the_lists_change(api):
    api.publish(*(f"a{n}" for n in range(20)))
    listed, cursor = [], ""
    while cursor is not None:
        reply = api.reply(api.public, cursor=cursor, limit=8)
        listed, cursor = listed + [item["id"] for item in reply["items"]], reply["next"]
        api.report(*[{"type": "view", "article": listed[-1]}] * 5)
        api.publish("late")
    assert sorted(listed) == sorted(["late", *(f"a{n}" for n in range(20))])
