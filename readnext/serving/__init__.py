"""From published lists to a reply."""
