"""Reuters-21578: stories in time order, and a few words for each topic."""

from collections import Counter
from datetime import UTC
from pathlib import Path

import msgspec

from readnext.errors import UserError
from readnext.feed.files import decompressing, files_in
from readnext.feed.messages import Article
from readnext.feed.tables import timestamps
from readnext.recommenders.text.tokenizer import terms

MIN_STORIES = 20

# A topic's first words are its label. These labels are abbreviations, so they are spelt out.
_SPELT_OUT = {
    "acq": "mergers acquisitions",
    "alum": "aluminium",
    "bop": "balance of payments",
    "cpi": "consumer price index",
    "crude": "crude oil",
    "dlr": "dollar",
    "earn": "earnings",
    "gas": "gasoline",
    "gnp": "gross national product",
    "heat": "heating oil",
    "interest": "interest rates",
    "ipi": "industrial production index",
    "jobs": "unemployment",
    "money-fx": "money foreign exchange",
    "nat-gas": "natural gas",
    "pet-chem": "petrochemicals",
    "veg-oil": "vegetable oil",
    "wpi": "wholesale price index",
}


class Story(msgspec.Struct):
    date: str
    title: str
    text: str
    topics: list[str]
    id: int = 0

    def article(self, most: int | None = None) -> Article:
        """As a feed would send it, with its first `most` characters."""
        time = timestamps.to_time(self.date, UTC) or 0
        return Article("", time, id=str(self.id), title=self.title, text=self.text[:most])

    def terms(self) -> list[str]:
        return terms(f"{self.title}\n{self.text}", "en")


def read(path: Path) -> list[Story]:
    stories: list[Story] = []
    for file in files_in([path]):
        try:
            with decompressing(file) as content:
                stories += msgspec.json.Decoder(Story).decode_lines(content.read())
        except msgspec.DecodeError as error:
            raise UserError(f"{file}: expected JSON lines of date, title, text and topics: {error}") from None
    return sorted(stories, key=lambda story: story.date)


def topics(stories: list[Story]) -> dict[str, list[str]]:
    """Each topic that has enough stories, largest first, with the terms that its profile starts from."""
    sizes = Counter(topic for story in stories for topic in story.topics)
    large = [topic for topic, size in sizes.most_common() if size >= MIN_STORIES]
    return {topic: terms(_SPELT_OUT.get(topic, topic), "en") for topic in large}
