"""Mangled messages and logs give a result or a `UserError`, and never anything else.

FUZZ_EXAMPLES=50000 makes a long run of it.
"""

import copy
import gzip
import json
import os
import resource
import subprocess
from contextlib import suppress
from urllib.parse import quote_plus

import bson
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from readnext import process
from readnext.errors import UserError
from readnext.feed import orp
from readnext.feed.orp import form, logs
from readnext.lab.load.sender import Outgoing, send
from readnext.storage.mongo import archive
from readnext.storage.redis.streams import Delivery, decode_delivery, encode

fuzz = settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", 120)), suppress_health_check=list(HealthCheck)
)

CONTEXT = {
    "simple": {"27": 77, "25": 2, "57": 3, "7": 4, "47": 5, "42": 0},
    "lists": {"11": [1, 2]},
    "clusters": {"33": {"5": 1}},
}
DATE = "2014-07-01 00:49:00"
ITEM = {"id": 1, "domainid": 77, "title": "A", "url": "http://a", "flag": 0, "timestamp": 1404168540}
BODIES = [
    (orp.ITEM, ITEM | {"created_at": DATE, "updated_at": DATE, "expires_at": DATE}),
    (
        orp.EVENT,
        {"type": "impression", "context": CONTEXT, "recs": {"ints": {"3": [1]}}, "timestamp": 1404168540},
    ),
    (orp.EVENT, {"type": "click", "context": CONTEXT, "recs": {"ints": {"3": [1]}}, "timestamp": 1404168540}),
    (orp.REQUEST, {"context": CONTEXT, "limit": 6, "timestamp": 1404168540}),
    (orp.ERROR, {"code": 9440, "message": "late", "timestamp": 1404168540}),
]
AWKWARD = [
    *(0, -1, 2**63, -(2**63) - 1, 2**64, 10**400, 10**11, 10**14 - 1, 1e308, -1e308, 1e-320, True, None),
    *(
        "",
        "\0",
        "\ud800",
        "&#xD800;",
        "&#" + "9" * 5000,
        "nan",
        "inf",
        "²",
        "٣",
        "9" * 5000,
        "$a.b",
        "x" * 201,
    ),
    *("0001-01-01", "9999-12-31 23:59:59", "0001-01-01T00:00+23:59", "1969-12-31", [], {}, [[]], {"": {}}),
]
TIMES = [DATE, f"{DATE},999", "0001-01-01 00:00:00", "9999-12-31 23:59:59", "2014-13-45 99:99:99", "9" * 13]


def paths(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield (key,)
        yield from ((key, *rest) for rest in paths(value[key]))


def replaced(body, path, value):
    holder = body = copy.deepcopy(body)
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = value
    return body


def every_awkward_message():
    return [
        (kind, json.dumps(replaced(body, path, value)))
        for kind, body in BODIES
        for path in paths(body)
        for value in AWKWARD
    ]


@st.composite
def mangled(draw, seeds):
    data = bytearray(draw(seeds))
    for _ in range(draw(st.integers(0, 3))):
        at = draw(st.integers(0, len(data)))
        pieces = st.sampled_from(
            [b"\t", b"\n", b'"', b"{", b"[" * 2000, b"%", b"%ff", b"&body=", b"\\u", b"e999"]
        )
        data[at : at + draw(st.integers(0, 8))] = draw(pieces | st.binary(max_size=4))
    return bytes(data)


@st.composite
def messages(draw):
    kind, body = draw(st.sampled_from(BODIES))
    values = (
        st.sampled_from(AWKWARD) | st.integers() | st.floats() | st.text(max_size=9) | st.datetimes().map(str)
    )
    for _ in range(draw(st.integers(0, 2))):
        body = replaced(body, draw(st.sampled_from(list(paths(body)))), draw(values))
    return kind, json.dumps(body)


envelopes = st.sampled_from(["type={0}&body={2}", "type={0}&body={1}", "{1}", "body={2}"])
forms = st.builds(lambda m, envelope: envelope.format(*m, quote_plus(m[1])).encode(), messages(), envelopes)
layouts = st.sampled_from(["{0}\t{1},{2}", "{0}\t{1}", "{1}", "{0}\t1\t{2}\t{1}\t{{}}"])
lines = st.builds(
    lambda m, layout, time: layout.format(m[0], m[1].replace("timestamp", "x"), time).encode(),
    messages(),
    layouts,
    st.sampled_from(TIMES),
)


def assert_can_be_stored(kind, body, message):
    delivery = decode_delivery(encode(Delivery("id", 1, kind, message, body)))
    bson.encode(archive._document(0, 1, delivery))


def accept(content):
    with suppress(UserError):
        name, body = form.unwrap(content)
        kind, message = orp.decode(orp.kind_named(name) if name else None, body)
        assert_can_be_stored(kind, body, message)
        return True
    return False


def test_every_awkward_value_in_every_field():
    assert 500 < sum(accept(form.wrap(*each)) for each in every_awkward_message()) < 2500


@fuzz
@given(mangled(forms))
def test_mangled_forms(content):
    accept(content)


@fuzz
@given(st.lists(mangled(lines) | lines, max_size=3), st.sampled_from([None, 20, -4, 10**6]))
def test_mangled_logs(tmp_path_factory, some, zipped_to):
    data = b"\n".join(some)
    file = tmp_path_factory.getbasetemp() / "fuzz.log"
    file.write_bytes(gzip.compress(data)[:zipped_to] if zipped_to else data)
    with suppress(UserError):
        for record in logs.read([file], lambda _: None):
            assert_can_be_stored(record.kind, record.body, record.message)
            logs.format_line(record.kind, record.body, record.message.time)


def test_awkward_messages_get_no_500_and_stop_no_worker(system, site):
    own = [
        (kind, body.replace(": 77,", f": {site.publisher},"))
        for kind, body in every_awkward_message()
        if kind != orp.ERROR and ": 77," in body
    ]
    answers, logged = [], len(system.log.read_text())
    send(
        system.feed_url,
        (Outgoing(form.wrap(*each)) for each in own),
        8,
        lambda _, a, __: answers.append(a.status),
    )
    assert set(answers) == {200, 400}
    system.settle()
    assert system.run("export", "--publisher", site.publisher).stdout.count("\n") == answers.count(200)
    assert "Traceback" not in system.log.read_text()[logged:]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ('{"context":' + "[" * 100_000, "not a valid|nested too deeply"),
        ('{"x":' + "[" * 100_000, "nested too deeply"),
        (json.dumps({"context": CONTEXT, "limit": 10**9}), "between 0 and 100"),
        (json.dumps({"context": {"simple": {"57": "x" * 200_000}}}), "longer than 200"),
    ],
    ids=range(4),
)
def test_a_body_past_a_limit_is_refused(body, cause):
    with pytest.raises(UserError, match=cause):
        orp.decode(orp.REQUEST, body)


def test_an_endless_line_is_refused_under_a_memory_cap(system, tmp_path):
    (file := tmp_path / "bomb.gz").write_bytes(gzip.compress(b"x" * 2**20) * 4096)  # 4 GiB unpacked
    done = subprocess.run(
        [*process.COMMAND, "replay", str(file), "--url", system.feed_url],
        capture_output=True,
        text=True,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (500 * 2**20,) * 2),
    )
    assert (done.returncode, "too long to be a message" in done.stderr) == (1, True)
