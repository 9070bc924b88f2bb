"""What a study reports."""

from statistics import stdev
from typing import NamedTuple

Row = dict[str, str | int | float]


class StudyTable(NamedTuple):
    title: str
    rows: list[Row]

    def __str__(self) -> str:
        lines = [list(self.rows[0]), *([_cell(value) for value in row.values()] for row in self.rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        body = ("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
        return "\n".join([self.title, *body, ""])


def margin(values: list[float]) -> float:
    """Half the width of the 95% interval of their mean."""
    return float(1.96 * stdev(values) / len(values) ** 0.5)


def _cell(value: str | int | float) -> str:
    return value if isinstance(value, str) else f"{value:,}" if isinstance(value, int) else f"{value:.3f}"
