"""`readnext filter`: the reader's side of multi-publisher filtering, where the private profile stays."""
