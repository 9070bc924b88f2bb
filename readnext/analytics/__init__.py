"""Click attribution and rollups."""
