"""Replay, evaluation, simulation and benchmarks."""
