"""The demo: a simulated site and its readers."""
