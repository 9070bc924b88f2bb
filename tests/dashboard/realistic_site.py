"""The articles and past traffic of the site that the dashboard is tested on."""

from datetime import UTC, datetime
from random import Random

from readnext.durations import SECOND
from readnext.feed.messages import Click, Reply
from readnext.storage.mongo.metrics import MetricsStore
from readnext.storage.redis.streams import position_at
from readnext.workers.jobs.statistics import MetricsCounter

ARTICLES = 2000
AUTUMN = round(datetime(2025, 10, 20, tzinfo=UTC).timestamp() * SECOND)
"""Both zones put their clocks back in the next two weeks, on different days."""


def article(number, host="zeitung.example"):
    url = f"https://www.{host}/politik/2025/koalition-streitet-weiter-ueber-den-haushalt-{number}.html"
    title = (
        f"Bericht {number:04}: Die Koalition streitet bis tief in die Nacht über den Haushalt, "
        "und die Länder fordern mehr Geld für Schulen und Straßen"
    )
    return {"id": url, "url": url, "title": title, "categories": [("Politik", "Sport")[number % 2]]}


def count_past_traffic(system, stores, publisher, times, slots=6):
    """Returns each request's time, recommender and whether it was clicked."""
    random, requests = Random(len(times)), []
    counter = MetricsCounter(MetricsStore(stores.mongo), system.settings, publisher)
    for number, time in enumerate(sorted(times)):
        spec, is_clicked = random.choice(("popular", "ring")), random.random() < 0.3
        listed = tuple(f"{publisher}/{number}/{slot}" for slot in range(slots))
        reply = Reply(publisher, time, str(number), device="phone", request=str(number), recommender=spec)
        reply.articles, reply.filled_by = listed, (spec,) * slots
        counter.add(position_at(time) + 1, reply)
        if is_clicked:
            counter.add(position_at(time) + 2, Click(publisher, time, str(number), clicked=listed[0]))
        requests.append((time, spec, is_clicked))
    counter.seal()
    counter.write()
    return requests
