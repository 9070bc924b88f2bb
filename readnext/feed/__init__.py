"""Typed messages, the ORP codec and the log formats."""
