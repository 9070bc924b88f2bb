"""Measures speed, as ratios within one run wherever it can."""
