import json
from contextlib import suppress
from urllib.parse import quote_plus, urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st

from readnext.errors import UserError
from readnext.feed import orp
from readnext.feed.messages import Article, Click, ErrorNotice, OtherEvent, Request, View
from readnext.feed.orp import encoder, form

CONTEXT = {"simple": {"27": 1677, "25": 5, "57": 2**53 + 1}}


def decode(kind, **fields):
    return orp.decode(kind, json.dumps(fields))[1]


def test_ids_are_the_same_as_numbers_or_strings_and_never_pass_through_a_float():
    as_text = {
        "simple": {"27": "1677", "25": "5", "57": "9007199254740993", "52": True, "18": None, "49": 1.5}
    }
    expected = Request("1677", reader="9007199254740993", article="5", limit=1)
    assert decode(orp.REQUEST, context=CONTEXT, limit=1) == expected
    assert decode(orp.REQUEST, context=as_text, limit="1") == expected


@pytest.mark.parametrize("simple", [{"25": 0, "57": "0"}, {"25": None}, {}, []])
def test_zero_and_missing_mean_unknown(simple):
    assert decode(orp.EVENT, type="impression", context={"simple": simple, "lists": []}) == View("")


@pytest.mark.parametrize("clusters", [[], None, {"33": []}, {"33": [1, 2]}, {"1": [185]}, "x"])
def test_clusters_come_in_many_shapes(clusters):
    assert decode(orp.EVENT, context=CONTEXT | {"clusters": clusters}).keywords == {}


@pytest.mark.parametrize("field", ["type", "event_type", "notification_type"])
def test_a_click_names_its_source_page_and_its_target(field):
    click = decode(orp.EVENT, context=CONTEXT, recs={"ints": {"3": ["7"]}}, **{field: "click"})
    assert (type(click), click.article, click.clicked) == (Click, "5", "7")


def test_event_type_overrides_type_and_unknown_events_are_kept():
    assert type(decode(orp.EVENT, context=CONTEXT, type="impression", event_type=orp.REQUEST)) is Request
    assert type(decode(orp.EVENT, context=CONTEXT, type="engagement")) is OtherEvent
    assert decode(orp.EVENT, context=CONTEXT, type="impression_empty", recs=None).is_view


@pytest.mark.parametrize("created", ["2014-07-01 00:49:00", "2014-06-30T22:49:00+0000", 1404168540])
def test_item_times_are_berlin_time_unless_they_say_otherwise(created):
    item = decode(orp.ITEM, id="3", domainid="4", title="A &amp; B\xadC", flag="8", created_at=created)
    assert item == Article("4", id="3", title="A & BC", withdrawn=True, created_at=1404168540000)


@pytest.mark.parametrize("timestamp", [1404168540, 1404168540000])
def test_error_times_come_in_seconds_or_milliseconds(timestamp):
    assert decode(orp.ERROR, code=408, timestamp=timestamp) == ErrorNotice("", 1404168540000, code="408")


@pytest.mark.parametrize(
    ("kind", "body", "cause"),
    [
        (orp.ITEM, "{", "not valid JSON"),
        (orp.ITEM, "[]", "Expected `object`"),
        (orp.ITEM, '{"id": 1}', "domainid"),
        (orp.ITEM, '{"id": 1, "domainid": 1, "created_at": "soon"}', "'soon' is not a time"),
        (orp.ITEM, '{"id": 1, "domainid": 1, "timestamp": "nan"}', "not a time"),
        (orp.ITEM, '{"id": 1, "domainid": 1, "timestamp": 1e300}', "too large"),
        (orp.EVENT, "{}", "context"),
        (orp.EVENT, '{"context": {"simple": {"57": 1.5}}}', r"simple\.57"),
        (orp.EVENT, '{"context": {"simple": {"57": "' + "9" * 201 + '"}}}', "longer than 200"),
        (orp.EVENT, '{"x": ' + "[" * 100_000, "nested too deeply"),
        (orp.REQUEST, '{"context": {}, "limit": 101}', "limit"),
        (None, '{"a": 1}', "no type"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_broken_body_is_refused_by_cause(kind, body, cause):
    with pytest.raises(UserError, match=cause):
        orp.decode(kind, body)


@given(st.text(), st.booleans())
def test_every_envelope_gives_the_body_back_unharmed(title, as_ascii):
    body = json.dumps({"id": 1, "domainid": 2, "title": f"a&b=c+d %41 {title}"}, ensure_ascii=as_ascii)
    for content in (
        urlencode({"type": orp.ITEM, "body": body}),
        urlencode({"body": quote_plus(body), "type": orp.ITEM}),
        urlencode({"type": "item-created", "properties": body, "entities": "{}"}),
        f"type={orp.ITEM}&body={body}",
        f"body={body}&type={orp.ITEM.upper()}",
        body,
    ):
        name, unwrapped = form.unwrap(content.encode())
        assert unwrapped == body
        assert orp.decode(name and orp.kind_named(name), unwrapped)[0] == orp.ITEM


@pytest.mark.parametrize("content", [b"body=%7B%22a%22:%22%FC%22%7D", b'{"a":"\xfc"}', b'body={"a":"\xfc"}'])
def test_other_encodings_are_refused_and_not_mangled(content):
    with pytest.raises(UserError, match="UTF-8"):
        form.unwrap(content)


ids = st.none() | st.integers(1, 2**70).map(str)


@given(st.builds(View, st.just("1"), reader=ids, article=ids, region=ids, withdrawn=st.booleans()))
def test_a_view_survives_the_wire(view):
    assert orp.decode(*form.unwrap(encoder.to_form(view)))[1] == view


keys = st.sampled_from(["context", "simple", "27", "57", "recs", "ints", "3", "timestamp", "domainid", "id"])
scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5)


@given(st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(keys, inner)))
def test_any_json_is_decoded_or_refused(value):
    for kind in (*orp.KINDS, None):
        with suppress(UserError):
            assert orp.decode(kind, json.dumps(value))[1].time >= 0
