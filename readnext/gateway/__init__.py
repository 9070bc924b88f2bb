"""Serving: accepts messages and answers requests."""
