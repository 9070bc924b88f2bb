"""The recommenders that only count views and clicks."""
