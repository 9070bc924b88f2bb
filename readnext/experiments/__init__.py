"""Experiments: their phases, the assignment of readers, the bandit and the verdict."""
