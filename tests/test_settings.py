import pytest

from readnext import settings
from readnext.durations import DAY
from readnext.errors import UserError


def load(folder, toml):
    (folder / "readnext.toml").write_text(toml)
    loaded = settings.load(folder)
    loaded.check_recommenders()
    return loaded


def test_a_publisher_inherits_what_it_does_not_set(tmp_path):
    loaded = load(tmp_path, 'max_age = "2d"\nrecommender = "ring"\n[publishers.7]\nfallback = ["popular"]')
    assert loaded.of("7").max_age == 2 * DAY
    assert [name for name, _ in loaded.of("7").chain()] == ["ring", "popular", "newest"]
    assert [name for name, _ in loaded.of("8").chain()] == ["ring", "newest"]


def test_variables_beat_the_file_and_options_beat_both(tmp_path, monkeypatch):
    monkeypatch.setenv("READNEXT_PORT", "2")
    assert load(tmp_path, "port = 1").port == 2
    assert settings.load(tmp_path, port=3).port == 3
    monkeypatch.setenv("READNEXT_PROT", "2")
    with pytest.raises(UserError, match="did you mean 'READNEXT_PORT'"):
        settings.load(tmp_path)


def test_a_file_in_the_wrong_folder_is_not_passed_over(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "readnext.toml").write_text("port = 1")
    with pytest.raises(UserError, match="move it to readnext-data/readnext"):
        settings.load()
    assert settings.load(config=tmp_path / "readnext.toml").port == 1


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("recomender = 'ring'", "did you mean 'recommender'"),
        ("[publishers.1]\nmax_aeg = '1d'", r"publishers\.1: .* did you mean 'max_age'"),
        ("recommender = 'trendng'", "did you mean 'trending'"),
        ("fallback = ['popular:windw=1h']", "did you mean 'window'"),
        ("recommender = 'popular:window=soon'", "not a positive duration"),
        ("timezone = 'Europe/Berln'", "Europe/Berlin"),
        ("retention = 30", "retention: 30 has no unit"),
        ("[publishers.1]\nmax_age = '7'", "max_age: 7 has no unit"),
        ("article_retention = '6M'", "months or minutes"),
        ("max_age = '6M'", "months or minutes"),
        ("[publishers.1]\nport = 80", "port is for the whole system"),
        ("[publishers.1]\nfeeds = ['news.example/rss']", "must be a list of addresses"),
        ("port = ", "readnext.toml"),
        ("address = '0.0.0.0'", "needs both"),
        ("public_url = 'https://a.example'\nfeed_secret = 'aaaaaaaaaaaaaaaa'", "needs both"),
        ("feed_secret = 'hunter2'", "^feed_secret: must be at least 16 letters, digits, - or _$"),
    ],
)
def test_a_mistake_is_named(tmp_path, toml, message):
    with pytest.raises(UserError, match=message):
        load(tmp_path, toml)
