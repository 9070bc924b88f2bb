"""The index gives what a scan would, however articles come and go."""

import random

import pytest

from readnext.catalogue import filters, term_index
from readnext.catalogue.term_index import TermIndex


@pytest.mark.parametrize("seed", range(12))
def test_a_search_equals_a_scan(seed, monkeypatch):
    monkeypatch.setattr(term_index, "BLOCK_SIZE", 16)
    monkeypatch.setattr(term_index, "_FEW", 3)
    draw, index, held = random.Random(seed), TermIndex(), {}
    terms = [f"t:{n}" for n in range(12)]
    for step in range(900):
        id = str(draw.randrange(200))
        if id in held:
            index.remove(held.pop(id)[0], id)
        if draw.random() < (0.9, 0.05, 0.6)[step // 300]:
            held[id] = draw.randrange(60), draw.sample(terms, draw.randrange(4))
            index.add(held[id][0], id, held[id][1])
        clauses = [(draw.sample(terms, draw.choice((1, 2, 9))), draw.random() < 0.5) for _ in range(step % 3)]
        since, before = draw.randrange(-30, 30), draw.choice((None, (draw.randrange(60), id)))
        scanned = [
            id
            for born, id in sorted(((born, id) for id, (born, _) in held.items()), reverse=True)
            if born >= since
            and (before is None or (born, id) < before)
            and all(any(term in held[id][1] for term in wanted) != negated for wanted, negated in clauses)
        ]
        filter = tuple(filters.Clause(frozenset(wanted), negated) for wanted, negated in clauses)
        assert [*index.search(filter, since, before)] == scanned
        if step == 599:
            assert len(index._blocks) <= len(held) // 3 + 2


@pytest.mark.parametrize(
    ("text", "name", "value"),
    [
        ("Paywall:TRUE", "paywall", True),
        ("tier:2.0", "tier", 2),
        ("price:1.50", "price", 1.5),
        ("slot:9:30|slot:10:30", "slot", "10:30"),
        (r"desk:news\|sport", "desk", "News|Sport"),
        ("city:MU\N{COMBINING DIAERESIS}NCHEN", "city", "München"),
    ],
)
def test_a_filter_finds_a_value_however_it_is_written(text, name, value):
    filters.check([text, f"-{text}"])
    terms = [filters.term(name, value)]
    assert filters.passes(filters.parse((text,)), terms)
    assert not filters.passes(filters.parse((f"-{text}",)), terms)
    assert not filters.passes(filters.parse((text,)), [filters.term(name, "other")])
