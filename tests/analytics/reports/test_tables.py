import csv
import io

import pytest

from readnext.analytics.reports.tables import Column, Table

COLUMNS = [Column("id", "Id"), Column("headline", "Headline")]


def cells(headline, delimiter=","):
    text = Table("t", "T", COLUMNS, [{"id": "1", "headline": headline}]).csv()
    return [cell for row in csv.reader(io.StringIO(text, newline=""), delimiter=delimiter) for cell in row]


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("headline", ["=1", " +1", "\n@A1", "a,=1", "a;=1", 'a;"=1"', "a\t-1", "a\n=1"])
def test_no_cell_is_a_formula_whatever_the_spreadsheets_separator(headline, delimiter):
    assert not [cell for cell in cells(headline, delimiter) if cell.lstrip().startswith(tuple("=+-@"))]


@pytest.mark.parametrize("headline", ["E = mc²", "Rain; then sun - perhaps", '"Yes", she said'])
def test_other_headlines_are_unchanged(headline):
    assert cells(headline)[-1] == headline
