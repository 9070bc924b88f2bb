"""A publisher's own tables of views and articles."""
