"""A real-time news recommender and living lab."""
