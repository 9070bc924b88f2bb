from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from readnext.durations import DAY
from readnext.evaluation.offline import OfflineSite
from readnext.feed.messages import Article, Request
from readnext.recommenders import registry
from readnext.recommenders.base import Publisher, Recommender
from readnext.serving.editorial import Rule, Rules
from readnext.serving.interleaving import TeamDraft
from readnext.serving.reply import choose

NOW = 20_000 * DAY
IDS = "abcdefghij"


class Fixed(Recommender, frozen=True):
    articles: str

    def recommend(self, query, lists):
        return self.articles


def state_with(*rules):
    site = OfflineSite(Publisher("p"), {"chain": registry.chain_for("trending")})
    for id in IDS:
        site.add(Article("p", NOW, id=id))
    site.publish()
    site.state.rules = Rules.of(rules)
    return site.state


def interleaved(state, first, second, seed, limit=4, read=""):
    """The articles, and under each the number of its team."""
    draft, (chain, rival) = TeamDraft(str(seed)), ([(own, Fixed(articles=own))] for own in (first, second))
    request, history = Request("p", NOW, limit=limit), dict.fromkeys(read, NOW)
    articles = choose(request, history, {}, chain, state, draft=draft, rival=rival).articles
    return "".join(articles), "".join(str(draft.teams.get(slot, "-")) for slot in range(len(articles)))


def test_a_coin_decides_each_round_and_an_article_that_was_read_costs_no_turn():
    state = state_with()
    found = Counter(interleaved(state, "abc", "def", seed, read="a") for seed in range(400))
    assert found.keys() == {("bdce", "0101"), ("bdec", "0110"), ("dbce", "1001"), ("dbec", "1010")}
    assert min(found.values()) > 70


def test_a_pin_and_an_article_that_both_want_are_no_teams():
    state = state_with(Rule("pin", "j", NOW + DAY))
    found = {interleaved(state, "ab", "ac", seed) for seed in range(20)}
    assert found == {("jabc", "--01"), ("jacb", "--10")}


rankings = st.lists(st.sampled_from(IDS + "xy"), max_size=10).map("".join)
STATE = state_with()


@given(rankings, rankings, rankings, st.integers(0, 99), st.integers(1, 8))
def test_the_list_is_full_and_each_team_keeps_its_order(first, second, read, seed, limit):
    articles, teams = interleaved(STATE, first, second, seed, limit, read)
    eligible = {*first, *second} & {*IDS} - {*read}
    assert len(articles) == len(eligible & {*articles}) == min(limit, len(eligible))
    for team, ranking in enumerate((first, second)):
        ranks = [ranking.index(id) for id, own in zip(articles, teams, strict=True) if own == str(team)]
        assert ranks == sorted(ranks)
