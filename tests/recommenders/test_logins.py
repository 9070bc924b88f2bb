import pytest

from readnext.feed.messages import Login
from tests.recommenders.harness import Harness


def log_in(harness):
    harness.site.learner.add(Login("1", harness.now, reader="account", anonymous="cookie"))
    harness.site.publish()


@pytest.mark.parametrize(("spec", "attribute"), [("itemcf-tanimoto", "read"), ("rectree", "histories")])
def test_a_models_own_histories_are_merged(spec, attribute):
    harness = Harness(spec)
    harness.view("a", reader="account")
    harness.view("b", reader="cookie")
    harness.site.publish()
    log_in(harness)
    assert {id: set(own) for id, own in getattr(harness.model, attribute).items()} == {"account": {"a", "b"}}


def test_language_model_profiles_are_merged_as_if_one_reader_had_read_all():
    harness = Harness("lm-filter")
    for id, text in enumerate(("harbour ships cargo", "football goal striker", "election votes ballot")):
        harness.write(str(id), text)
        harness.view(str(id), reader="cookie" if id else "account")
        harness.view(str(id), reader="one")
    harness.site.publish()
    log_in(harness)
    readers = harness.model.readers
    assert readers.keys() == {"account", "one"}
    assert readers["account"].profile.weights == pytest.approx(readers["one"].profile.weights)
    assert harness.site.notes["cookie"] == {"lm-filter": None}


def test_a_view_that_waited_for_its_article_goes_to_the_account():
    harness, page = Harness("rectree"), "https://news.example/late"
    harness.write("first", title="First", source="api")
    harness.view(page, reader="cookie", is_public=True)
    log_in(harness)
    harness.write("late", title="Late", url=page, source="api")
    harness.site.publish()
    assert harness.site.learner.readers.histories == {"account": {"late": harness.now}}
