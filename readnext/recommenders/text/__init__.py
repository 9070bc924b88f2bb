"""What the recommenders that compare text share."""
