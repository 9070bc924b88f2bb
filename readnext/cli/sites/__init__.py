"""For a site's developers and editors."""
