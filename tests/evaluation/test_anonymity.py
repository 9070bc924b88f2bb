import pytest

from readnext.durations import HOUR
from readnext.errors import UserError
from readnext.evaluation import run
from readnext.evaluation.anonymity import Anonymiser
from readnext.evaluation.config import EvaluationConfig
from readnext.feed.messages import Click, View


def test_a_hidden_reader_leaves_only_the_previous_article_of_the_visit():
    hide = Anonymiser(1).hide
    views = [(1, "r", "a"), (2, "s", "x"), (3, "r", "b"), (4, "r", "b"), (5, "r", "c"), (HOUR, "r", "d")]
    hidden = [hide(View("1", time, reader=reader, article=article)) for time, reader, article in views]
    assert [view.previous for view in hidden] == [None, None, "a", "a", "b", None]
    assert {each.reader for each in [*hidden, hide(Click("1", HOUR, reader="r"))]} == {None}


def test_the_share_is_of_readers():
    hide = Anonymiser(0.3).hide
    first, second = ([hide(View("1", reader=str(n))).reader for n in range(2000)] for _ in range(2))
    assert first == second and first.count(None) == pytest.approx(600, abs=70)


def test_hidden_readers_are_scored_and_their_history_is_not_known(tmp_path):
    rows = [
        f"{1_700_000_000 + 60 * reader + 15 * step},r{reader},{article}"
        for reader in range(20)
        for step, article in enumerate("abcd")
    ]
    (log := tmp_path / "views.csv").write_text("\n".join(["time,user,item", *rows]))

    def lists_on_c(share):
        with (file := tmp_path / "lists").open("wb") as out:
            config = EvaluationConfig(data=[log], recommenders=["read-next"], anonymous=share)
            run.evaluate(config, run.PredictionsOutput(out))
        return file.read_text().splitlines()[-1]

    assert lists_on_c(0).endswith('"user":"r19","item":"c","recs":["d"]}')
    assert lists_on_c(1).endswith('"user":"r19","item":"c","recs":["d","a"]}')
    with pytest.raises(UserError, match="--anonymous"):
        lists_on_c(1.5)
