"""A real-time news recommender and living lab."""

__version__ = "0.2.0"
