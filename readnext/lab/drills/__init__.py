"""Rehearsals of faults and of growth, each on a system of its own in a temporary folder."""
