"""An operator's tools: backup, import, migration and diagnosis."""
