"""An operator's tools: care of the data, diagnosis and drills."""
