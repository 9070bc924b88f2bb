"""An evaluation's result as text and as HTML."""
