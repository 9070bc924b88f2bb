"""What the API's lists hold: selections, placements and newsletters."""
