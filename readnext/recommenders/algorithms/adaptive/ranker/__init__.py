"""The ranker: a network, and the regressions that weigh it for next reads and for clicks."""
