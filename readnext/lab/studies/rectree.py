"""Builds RecTree from all of a log's readers, up to the paper's 120,000."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from time import process_time

from readnext.errors import UserError
from readnext.lab.studies.logs import one_publisher
from readnext.lab.studies.tables import Row, StudyTable
from readnext.recommenders.algorithms.rectree import RecTree, tree, votes
from readnext.recommenders.base import Publisher
from readnext.recommenders.learner import Learner

_PAPERS_READERS = 120_000
_DEPTHS = (3, 6)


def study(path: Path) -> Iterator[StudyTable]:
    learner = Learner(Publisher("1"), {})
    for message in one_publisher(path):
        learner.add(message)
    histories = list(learner.readers.histories.values())[-_PAPERS_READERS:]
    start = process_time()
    topics = votes.topics_of(histories, learner.catalogue.entries, RecTree().topics)
    matrix = topics.vote_matrix(histories)
    preparing = process_time() - start
    rows: list[Row] = []
    for depth in _DEPTHS:
        if len(matrix) < 2**depth:
            raise UserError(f"only {len(matrix)} readers in this log have read enough to vote")
        start = process_time()
        built = tree.build(matrix, depth)
        building = process_time() - start
        placed = Counter(tree.place(row, built) for row in matrix)
        sizes = [placed[leaf] for leaf in range(built.leaves)]
        rows.append(
            {
                "leaves": built.leaves,
                "CPU s for topics and votes": preparing,
                "for the tree": building,
                "readers placed": len(matrix) / len(histories),
                "smallest leaf": min(sizes),
                "median": round(median(sizes)),
                "largest": max(sizes),
            }
        )
    yield StudyTable(f"A tree for {len(histories):,} readers", rows)
