"""An article's identity and life: what it is called, and whether it may be recommended."""
