from collections import Counter
from math import log

import pytest
from hypothesis import given
from hypothesis import strategies as st

from readnext.recommenders.language_models import public
from readnext.recommenders.language_models.models import Background, DocumentModel
from readnext.recommenders.language_models.profiles import Bauto, Filter, Fixed, Lauto, Profile

BACKGROUND = Background()
for line in ("said said said market price", "said market bank rate", "said said price coffee year"):
    BACKGROUND.add(line.split())

words = st.lists(st.sampled_from([*BACKGROUND.counts, "frost", "brazil", "cup"]), min_size=1, max_size=12)


def document(text):
    return DocumentModel.of(text.split(), BACKGROUND)


def smoothed(term, text):
    return (text.count(term) + BACKGROUND.mu * BACKGROUND.probability(term)) / (len(text) + BACKGROUND.mu)


@given(words, words)
def test_a_score_is_the_negative_kl_divergence_plus_a_constant_of_the_profile(query, text):
    profile = public.public_model(query)
    divergence = sum(p * log(p / smoothed(term, text)) for term, p in profile.items())
    score = DocumentModel.of(text, BACKGROUND).score(profile)
    assert score - BACKGROUND.divergence(profile) == pytest.approx(-divergence, abs=1e-9)


def test_feedback_reaches_the_mixture_models_maximum_likelihood():
    topic = document("said said coffee frost").topic
    # At the optimum, count / (topic + background) is the same for every term that keeps any weight.
    ratios = [
        n / (topic[t] + BACKGROUND.probability(t)) for t, n in Counter(said=2, coffee=1, frost=1).items()
    ]
    assert ratios == pytest.approx([ratios[0]] * 3, rel=1e-3)
    assert sum(topic.values()) == pytest.approx(1)
    assert topic["frost"] > topic["coffee"]


@given(words, st.lists(words, min_size=1, max_size=6), st.floats(0, 1))
def test_all_relevant_documents_weigh_the_same_and_the_public_profile_alpha(query, texts, alpha):
    profile = Profile(20, alpha, public.public_model(query))
    topics = [DocumentModel.of(text, BACKGROUND).topic for text in texts]
    for topic in topics:
        profile.learn(topic)
    for term, weight in profile.weights.items():
        feedback = sum(topic.get(term, 0) for topic in topics) / len(topics)
        assert weight == pytest.approx(alpha * profile.public.get(term, 0) + (1 - alpha) * feedback)


def test_a_profile_stays_small():
    profile = Profile(5)
    for number in range(100):
        profile.learn({f"word{number}": 1.0})
    assert (len(profile.model()), len(profile.weights)) == (5, 20)


def trace(threshold, events):
    values = []
    for event in events:
        threshold.note_mistake() if event == "m" else threshold.note_decision(event == "a")
        values.append(threshold.value)
    return values


def test_lauto_rises_at_mistakes_and_falls_only_after_unbroken_rejections():
    assert trace(Lauto(0, 2, 1, 2), "mmrarrrr") == [2, 4, 4, 4, 4, 3, 3, 2]


def test_bauto_doubles_then_halves_and_then_rises_linearly():
    assert trace(Bauto(0, 1, 1, 1), "mmmmrrmmrr") == [1, 3, 7, 15, 11, 9, 10, 11, 10, 9]


@pytest.mark.parametrize("kind", [Lauto, Bauto])
def test_thresholds_that_start_apart_meet(kind):
    filters = [kind(start, 0.02, 0.02, 20) for start in (-2.0, 3.0)]
    for step in range(20_000):
        score = step * 37 % 100 / 100
        for threshold in filters:
            threshold.note_decision(is_accepted := score > threshold.value)
            if is_accepted and (score < 0.8 or step % 7 == 0):
                threshold.note_mistake()
    assert filters[0].value == pytest.approx(filters[1].value, abs=0.1)


def test_likes_and_dislikes_move_the_scores_of_similar_documents():
    reader = Filter(Profile(20, 0.3, {"coffee": 1.0}), Fixed(0))
    crop, cafe = document("coffee frost"), document("coffee cup")
    assert reader.score(crop) == reader.score(cafe)
    reader.dislike(document("coffee cup cup"))
    assert reader.score(crop) > reader.score(cafe)
    assert not reader.accepts(document("brazil frost"))
    reader.like(document("coffee brazil frost"))
    assert reader.accepts(document("brazil frost"))


@given(st.lists(words, max_size=8), words)
def test_the_index_matches_the_profiles_that_scoring_each_would(queries, text):
    profiles, article = public.PublicProfiles(), DocumentModel.of(text, BACKGROUND)
    scores = {}
    for number, query in enumerate(queries):
        profiles.add(str(number), model := public.public_model(query))
        scores[str(number)] = article.score(model)
    matched = profiles.matching(article)
    assert all((name in matched) == (score > 0) for name, score in scores.items() if abs(score) > 1e-5)


@given(words, words, st.floats(0, 2))
def test_a_sketch_is_the_shortest_whose_error_is_within_the_bound(query, text, error):
    whole, model = DocumentModel.of(text, BACKGROUND), public.public_model(query)
    estimate = {term: 0.3 * model.get(term, 0) + 0.7 * text.count(term) / len(text) for term in text}

    def error_at(size):
        return whole.score(estimate) - DocumentModel(
            public.top_terms(whole, size), len(text), BACKGROUND
        ).score(estimate)

    size = public.sketch_size(whole, model, error)
    assert error_at(size) <= error + 1e-9
    assert size == 0 or error_at(size - 1) > error - 1e-9
    assert [smoothed(term, text) for term in whole.ranked_terms] == pytest.approx(
        sorted((smoothed(term, text) for term in set(text)), reverse=True)
    )
