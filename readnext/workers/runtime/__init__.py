"""How work is assigned to workers, and supplied with messages."""
