"""An operator's tools: backup, erasure, import, migration and diagnosis."""
