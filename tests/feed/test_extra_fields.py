import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from readnext.errors import UserError
from readnext.feed import orp
from readnext.feed.messages import Article, Click, Engagement, Login, Request, Shown, View
from readnext.feed.orp import encoder, logs

ids = st.sampled_from(["0", "7", "007", "1.5", "9" * 200]) | st.text(min_size=1, max_size=8)
maybe, several, flags = st.none() | ids, st.lists(ids, max_size=3).map(tuple), st.booleans()
texts, times = st.just(" &amp;\N{SOFT HYPHEN}\n") | st.text(), st.none() | st.integers(-(10**12), 25 * 10**13)
common = {"publisher": st.just("p"), "time": st.integers(10**12, 10**13), "categories": several}
page = common | dict.fromkeys(("reader", "article", "region", "device", "os", "referrer", "widget"), maybe)
words = dict.fromkeys(("title", "text", "kicker", "url", "image", "author", "language"), texts)
properties = st.dictionaries(
    st.sampled_from(("a", "Tier 2")), texts | flags | st.integers(-9, 9) | st.just(0.5)
)
selection = {"placement": maybe, "filters": several, "candidates": st.none() | several, "cursor": texts}
messages = st.one_of(
    st.builds(Article, **common, id=ids, properties=properties),
    st.builds(Request, **page, **selection, max_age=st.none() | st.integers(1, 10**12)),
    st.builds(Article, **common, **words, id=ids, created_at=times, expires_at=times, withdrawn=flags),
    st.builds(View, **page, discounted=flags, previous=maybe),
    st.builds(Login, **page, anonymous=ids),
    st.builds(Engagement, **page, seconds=st.integers(0, 3600), conversion=maybe),
    st.builds(Shown, **page, shown=several, reply=maybe),
    st.builds(Click, **page, clicked=maybe, reply=maybe, discounted=flags),
    st.builds(Request, **page, previous=maybe),
    st.builds(Request, **page, opens_page=flags, reports_shown=flags, category=maybe, exclude=several),
)


@given(messages)
def test_any_message_survives_a_line_of_an_orp_log(message):
    line = logs.format_line(*encoder.to_exact_body(message), message.time)
    assert logs.parse_line(line.strip()).message == message


@pytest.mark.parametrize(
    "extra", [{"reader": 5}, {"reader": ""}, {"exclude": ["x" * 201]}, {"opens_page": 2}]
)
def test_the_extra_fields_are_checked(extra):
    with pytest.raises(UserError, match=f"readnext.{next(iter(extra))}"):
        orp.decode(orp.REQUEST, json.dumps({"context": {"simple": {"27": 1}}, "readnext": extra}))


def test_the_extra_fields_cannot_pass_a_limit_of_orp():
    body = {"context": {"simple": {"27": 1}}, "readnext": {"limit": 10**6, "publisher": "2", "time": -1}}
    assert orp.decode(orp.REQUEST, json.dumps(body))[1] == Request("1")
