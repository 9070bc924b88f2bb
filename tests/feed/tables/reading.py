from pathlib import Path

from readnext.feed import sources
from readnext.feed.messages import Article, Request
from readnext.feed.tables.layout import Layout

CASES = Path(__file__).parent / "cases"
T = 1_700_000_000


class Read:
    def __init__(self, *paths, on_bad_line=sources.refuse, **layout):
        log = sources.load(paths, Layout(**layout), on_bad_line)
        messages = list(log.messages(lambda _: None))
        self.summary, self.left_out = log.summary, {k: n for k, n in log.summary.left_out.items() if n}
        self.columns = {role: names[0] for role, names in log.summary.columns.items()}
        self.requests = [each for each in messages if isinstance(each, Request)]
        self.articles = [each for each in messages if isinstance(each, Article)]
        self.views = [(each.reader, each.article, each.time / 1000 - T) for each in self.requests]
        self.viewed = [each.article for each in self.requests]
