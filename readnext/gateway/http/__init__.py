"""The HTTP server and its router."""
