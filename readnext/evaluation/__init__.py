"""Replays a log through recommenders, and scores what they would have shown."""
