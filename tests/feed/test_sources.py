import gzip
import json
from datetime import UTC, datetime

import polars as pl
import pytest

from readnext.catalogue.entry import IDLE_LIMIT
from readnext.durations import DAY
from readnext.errors import UserError
from readnext.feed import sources
from readnext.feed.messages import Article, Request
from readnext.feed.tables import table_reader
from readnext.feed.tables.layout import Layout

CSV = "user_id,item_id,timestamp,title\n2,b,1700000060,Zwölf\n1,a,1700000000,One\n,a,1700000090,One\n"
T = 1_700_000_000_000
MESSAGES = [
    Article("1", T, id="a", title="One", source="page"),
    Request("1", T, reader="1", article="a"),
    Article("1", T + 60_000, id="b", title="Zwölf", source="page"),
    Request("1", T + 60_000, reader="2", article="b"),
    Request("1", T + 90_000, article="a"),
]


@pytest.fixture
def write(tmp_path):
    def write(content, name="views.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def read(path, **layout):
    return list(sources.read([path], Layout(**layout)))


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        gzip.compress(CSV.encode()),
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        "sep=;\n" + CSV.replace(",", ";"),
        CSV.replace(",", "\t"),
        CSV.replace(",", ", ").replace("One", '"One"'),
        "Page views, March\n\n" + CSV.replace("\n", ",\n") + ",,,,\n  \n",
        CSV.replace("user_id,item_id", "User ID ,articleId").replace("\n2,", "\n2.0,"),
        CSV.replace("\n,a", "\nuser_id,item_id,timestamp,title\nNULL,a"),
    ],
    ids=range(10),
)
def test_csv_as_people_save_it(write, content):
    assert read(write(content)) == MESSAGES


def test_json_and_parquet_say_the_same(write, tmp_path):
    table = pl.read_csv(CSV.encode())
    assert read(write(table.write_ndjson(), "views.jsonl")) == MESSAGES
    assert read(write(table.write_json(), "views.json")) == MESSAGES
    table = table.with_columns(pl.from_epoch("timestamp"), pl.col("user_id").cast(float))
    table.write_parquet(tmp_path / "views [1].parquet")
    assert read(tmp_path / "views [1].parquet") == MESSAGES


def test_parquet_as_a_warehouse_writes_it(write, tmp_path):
    table = pl.read_csv(CSV.encode()).select(pl.struct(id="user_id").alias("user"), pl.exclude("user_id"))
    table.with_columns(site=1).write_parquet(tmp_path / "out", partition_by="site")
    write("", "out/_SUCCESS")
    assert read(tmp_path / "out", publisher="other") == MESSAGES
    table.write_parquet(plain := tmp_path / "views.parquet")
    assert read(write(gzip.compress(plain.read_bytes()), "views.parquet.gz")) == MESSAGES
    table.cast({"timestamp": pl.Float32}).write_parquet(plain)
    with pytest.raises(UserError, match="timestamp column was rounded"):
        read(plain)


def test_json_keeps_long_ids_and_finds_late_and_nested_keys(write):
    records = [{"item": 2**64 + 1, "ts": T}, {"item": 1, "ts": T, "user": {"id": 7}, "tags": ["x"]}]
    assert read(write("\n".join(map(json.dumps, records)), "views.jsonl")) == [
        Request("1", T, article=str(2**64 + 1)),
        Request("1", T, reader="7", article="1", keywords={"x": 1}),
    ]


def test_options_name_columns_zone_format_and_encoding(write):
    path = write("Wer;Was;Tag;Zeit;site\nJörg;a;01/07/2024;14:00;x\n".encode("cp1252"))
    columns = {"reader": "Wer", "article": "was", "date": "Tag", "time": "Zeit", "publisher": ""}
    layout = {"timezone": "Europe/Berlin", "time_format": "%d/%m/%Y %H:%M", "encoding": "cp1252"}
    noon = int(datetime(2024, 7, 1, 12, tzinfo=UTC).timestamp() * 1000)
    assert read(path, columns=columns, publisher="p", **layout) == [
        Request("p", noon, reader="Jörg", article="a")
    ]


def test_links_to_one_page_are_one_article(write):
    links = [f"https://www.news.example/a/?utm_source={'x' * 200}", "https://www.news.example/a/#top"]
    article, *views = read(write("user,url,time\n" + "".join(f"1,{link},{T}\n" for link in links)))
    assert (article.id, article.url) == ("news.example/a", "https://www.news.example/a/")
    assert views == [Request("1", T, reader="1", article="news.example/a")] * 2


def test_a_changed_headline_is_known_only_from_the_view_that_shows_it(write):
    messages = read(write(CSV + "3,a,1700000100,Two\n3,a,1700000110,\n"))
    assert [(m.time - T, m.title) for m in messages if isinstance(m, Article) and m.id == "a"] == [
        (0, "One"),
        (100_000, "Two"),
    ]


def test_listed_articles_appear_when_published_or_else_when_first_viewed(write, tmp_path):
    write("user,item,time\n1,a,1700000000\n1,b,1700000060\n")
    listed = (
        "id,headline,published,updated\nb,B,,\nc,C,1700000030,\na,A,1699999000,\na,A2,1699999000,1700000070\n"
    )
    write(listed, "articles.csv")
    write("Notes on the export", "README.md")
    told = [(m.time - T, m.title if isinstance(m, Article) else m.article) for m in read(tmp_path)]
    assert told == [(-(10**6), "A"), (0, "a"), (30_000, "C"), (60_000, "B"), (60_000, "b"), (70_000, "A2")]


def test_an_article_that_the_catalogue_forgot_is_announced_again(write):
    assert table_reader.REMIND_AFTER <= IDLE_LIMIT
    articles = write(f"id,title,published\na,Old,{T - 90 * DAY}\n", "list.csv")
    old, again, _ = read(write(f"user,item,time\n1,a,{T}\n"), articles=articles)
    assert (again.time, again.title, again.created_at, again.updated_at) == (T, "Old", old.time, old.time)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("user,item,time\n", "holds no views"),
        ("who,item,time\n1,2,3\n", "no reader column among who, item, time.*--column reader=NAME"),
        ("user,user,item,time\n1,2,3,4\n", "two columns"),
        (CSV + "4,c,,Title\n", "line 5: the row has no time"),
        (CSV + "4,c,1700000000,One, two\n", "line 5: 5 cells for 4 columns"),
        (CSV + '4,c,1700000000,"One\n5,d,1700000000,Two\n', "line 5 is not valid CSV"),
        ("user,item,read_time\n1,2,37\n", "read_time holds '37', which is no date .* --column time=NAME"),
        (CSV.encode("cp1252"), "--encoding"),
        (gzip.compress(CSV.encode())[:-9], "damaged"),
        (b"PAR1 cut short", "damaged"),
        ('{"user": 1, "item": 2, "time": 1700000000}\n{"user": \n', "line 2: expected one JSON object"),
    ],
    ids=range(12),
)
def test_a_bad_table_is_refused_with_the_cause(write, content, message):
    with pytest.raises(UserError, match=message):
        read(write(content))


def orp_log(times):
    bodies = [{"context": {"simple": {"27": 5, "25": 1}}, "timestamp": T + time} for time in times]
    return "".join(f"recommendation_request\t{json.dumps(body)}\n" for body in bodies)


def test_an_orp_log_is_put_in_time_order(write, monkeypatch):
    path = write(orp_log([3, 1, 2, 5, 4, 0]), "contest.log")
    assert [message.time - T for message in read(path)] == [0, 1, 2, 3, 4, 5]
    assert sources.timezone([path], Layout()) == "Europe/Berlin"
    log = sources.load([path])
    assert len(list(log.messages(lambda _: None))) == log.summary.views == log.summary.unknown_reader_views
    assert (log.summary.first, log.summary.last, log.summary.articles) == (T, T + 5, 1)
    with pytest.raises(UserError, match="names its own publishers"):
        read(path, publisher="5")
    monkeypatch.setattr(sources, "REORDER_WITHIN", 2)
    with pytest.raises(UserError, match=r"message 6 .* sort the log"):
        read(path)


def test_globo_files_read_the_same_as_a_table(shared):
    hour = min((shared / "globo").glob("clicks_hour_*"))
    assert read(hour) == read(hour, columns={"reader": "user_id"})
