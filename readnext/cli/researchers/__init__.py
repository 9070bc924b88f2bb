"""For researchers."""
