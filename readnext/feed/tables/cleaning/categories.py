"""Columns of text with many repeats, on which Python does its work once for each distinct value."""

from collections.abc import Callable

import numpy as np
import polars as pl


def encoded(text: pl.Series) -> pl.Series:
    """With categories of its own, which are freed with it."""
    return text.cast(pl.Categorical(pl.Categories.random()))


def distinct(column: pl.Series) -> pl.Series:
    return column.unique(maintain_order=True).drop_nulls()


def mapped(column: pl.Series, change: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """`change` gets the distinct values of a categorical column as text. No text is made for each row."""
    values = distinct(column)
    codes = values.to_physical().to_numpy()
    places = np.zeros(codes.max(initial=0) + 1, np.uint32)
    places[codes] = np.arange(len(codes))
    changed = change(values.cast(pl.String)).alias(column.name)
    if changed.is_empty():
        return changed.extend_constant(None, len(column))
    return changed.gather(pl.Series(places).gather(column.to_physical()))
