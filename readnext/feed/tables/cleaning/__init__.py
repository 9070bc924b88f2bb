"""From rows of text to page views: what is left out, how cells are read, which addresses are one page."""
