"""`adaptive` against tuned counting recommenders, on small sites sampled from a large one's readers."""

from collections import Counter
from collections.abc import Sequence
from hashlib import blake2b
from itertools import product
from pathlib import Path

from readnext.catalogue.history import VISIT
from readnext.durations import NEVER
from readnext.errors import UserError
from readnext.evaluation.ground_truth import GroundTruth
from readnext.evaluation.offline import OfflineSite
from readnext.feed import sources
from readnext.feed.messages import Request
from readnext.lab.studies.tables import Row, StudyTable, margin
from readnext.recommenders import registry
from readnext.recommenders.base import Publisher

_SITES = {100: 5, 500: 20}
"""By one reader in how many a site has, the number of such sites. They share no readers."""
_COUNTING = [
    "popular",
    "trending:half_life=1h",
    *(
        f"read-next:half_life={links},trending_half_life={trending},prior={prior}"
        for links, trending, prior in product(("6h", "24h"), ("30m", "1h", "2h"), (12, 36))
    ),
]


def study(path: Path, start: int | None, end: int | None) -> StudyTable:
    logs: dict[int, list[list[Request]]] = {
        size: [[] for _ in range(sites)] for size, sites in _SITES.items()
    }
    for message in sources.read([path]):
        if isinstance(message, Request) and message.reader:
            number = int.from_bytes(blake2b(message.reader.encode(), digest_size=4).digest())
            for size, sites in logs.items():
                if number % size < len(sites):
                    sites[number % size].append(message)
    rows = [
        {"One reader in": size} | _compare(sites, start or 0, end or NEVER) for size, sites in logs.items()
    ]
    return StudyTable("HR@6, against the counting recommender that did best on the same requests", rows)


def _compare(logs: Sequence[Sequence[Request]], start: int, end: int) -> Row:
    sites = [_hits(log, start, end) for log in logs]
    total = sum(sites, Counter[str]())
    best = max(_COUNTING, key=total.__getitem__)
    if not all(site[best] for site in sites):
        raise UserError("the log has too few readers to make small sites from")
    return {
        "Requests": total["requests"],
        "adaptive": total["adaptive"] / total["requests"],
        "Counting": total[best] / total["requests"],
        "Ratio": total["adaptive"] / total[best],
        "±": margin([site["adaptive"] / site[best] for site in sites]),
        "Best counting": best,
    }


def _hits(log: Sequence[Request], start: int, end: int) -> Counter[str]:
    chains = {spec: registry.chain_for(spec) for spec in ("adaptive", *_COUNTING)}
    site, hits = OfflineSite(Publisher(""), chains), Counter[str]()
    for message, event in GroundTruth(VISIT).label(log, start, end):
        site.add(message)
        if event and event.next_read and isinstance(message, Request):
            hits["requests"] += 1
            hits.update(spec for spec in chains if event.next_read in site.ask(message, spec).articles[:6])
    return hits
