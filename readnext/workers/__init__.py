"""Background processes that follow the streams."""
