import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from readnext.feed import flat_tables, sources, vectors
from readnext.feed.messages import Article, Click, ErrorNotice, OtherEvent, Request, Shown, View

ids = st.text(min_size=1, max_size=5)
times = st.integers(0, 2**42)
labels = st.lists(ids, max_size=2).map(tuple)
weights = st.dictionaries(ids, st.floats(0, 9), max_size=2)
page = {"publisher": ids, "time": times, "reader": st.none() | ids, "categories": labels, "keywords": weights}
messages = st.one_of(
    st.builds(View, **page, previous=ids, is_public=st.booleans()),
    st.builds(Request, **page, opens_page=st.booleans(), limit=st.integers(0, 50), exclude=labels),
    st.builds(Request, **page, placement=ids, candidates=st.none() | labels),
    st.builds(Article, ids, times, properties=st.dictionaries(ids, ids | st.booleans() | times)),
    st.builds(Article, ids, times, vector=st.lists(st.integers(-9, 9), max_size=4).map(vectors.pack)),
    st.builds(Click, **page, clicked=ids),
    st.builds(Shown, **page, shown=labels),
    st.builds(OtherEvent, **page, kind=ids),
    st.builds(ErrorNotice, ids, times, code=ids),
    st.builds(Article, ids, times, id=ids, title=st.text(), created_at=st.none() | times, aliases=labels),
)


@settings(max_examples=25)
@given(st.lists(messages, max_size=12), st.sampled_from(["parquet", "jsonl"]))
def test_the_tables_give_back_the_very_messages(tmp_path_factory, sent, format):
    folder = tmp_path_factory.mktemp("export")
    (folder / flat_tables.STATE_FILE).touch()
    rows = [flat_tables.rows_of(message, n) for n, message in enumerate(sent)]
    for table in flat_tables.TABLES:
        (folder / table).mkdir()
        frame = flat_tables.to_frame(table, [row for name, [row] in rows if name == table])
        if format == "parquet":
            frame.write_parquet(folder / table / "1.parquet")
        else:
            flat_tables.as_text(frame, format).write_ndjson(folder / table / "1.jsonl")
    assert list(sources.read([folder])) == sorted(sent, key=lambda message: message.time)


@pytest.mark.parametrize("table", flat_tables.TABLES)
def test_no_pseudonym_of_an_address_is_a_column(table):
    assert not [name for name in flat_tables.to_frame(table, []).columns if "sender" in name]
