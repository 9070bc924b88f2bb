"""The whole system on one machine: installing its servers and supervising its processes."""
