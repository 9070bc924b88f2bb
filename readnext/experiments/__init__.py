"""Assignment, click credit and statistics."""
