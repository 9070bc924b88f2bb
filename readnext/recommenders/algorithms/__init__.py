"""One file for each recommender, or family of them."""
