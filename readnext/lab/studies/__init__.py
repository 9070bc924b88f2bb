"""The experiments of the papers behind `lm-filter`, `cold-start` and `rectree`, run on our code."""
