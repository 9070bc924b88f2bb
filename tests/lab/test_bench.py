"""The benchmark scores the very messages that it sends, as an evaluation would."""

from itertools import islice

from msgspec import structs

from readnext.feed import orp
from readnext.feed.messages import Request
from readnext.feed.orp import form
from readnext.lab.bench import hit_rate
from readnext.lab.bench.traffic import RealViews, Traffic, made_up_samples
from readnext.settings import Settings


def test_each_page_is_described_as_its_form_decodes(shared):
    samples = made_up_samples()[:20]
    real = RealViews(samples, [shared / "globo" / "clicks_hour_000.csv.gz"]).described_pages()
    for message, content in *islice(real, 300), *islice(Traffic(samples, 50).described_pages(0.5), 300):
        decoded = orp.decode(*form.unwrap(content))[1]
        assert structs.replace(decoded, time=decoded.time or message.time, timed=message.timed) == message


def test_a_failed_request_is_a_miss_and_the_first_messages_are_not_scored():
    pages = [(reader, article) for reader in range(7) for article in "12"]
    messages = [Request("1", 60_000 * (n + 1), reader=str(r), article=a) for n, (r, a) in enumerate(pages)]
    truth = hit_rate.next_reads(messages)
    assert truth == dict.fromkeys([4, 6, 8, 10, 12], "2")
    replies = {4: orp.encode_reply(["2"]), 6: orp.encode_reply(["3"]), 0: orp.encode_reply(["2"])}
    assert hit_rate.served(truth, replies) == 0.2
    assert hit_rate.offline(truth, (), messages, Settings(recommender="trending"), is_live=False) == 1


def test_live_traffic_is_held_against_lists_that_are_as_fresh_as_the_served_ones():
    pages = [(reader, article) for reader in range(7) for article in "12"]
    messages = [Request("1", 60_000 + 300 * n, reader=str(r), article=a) for n, (r, a) in enumerate(pages)]
    scoring = hit_rate.next_reads(messages), (), messages, Settings(recommender="trending")
    assert hit_rate.offline(*scoring, is_live=True) == 1
    assert hit_rate.offline(*scoring, is_live=False) == 0
