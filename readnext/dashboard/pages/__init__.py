"""One module for each page. They are found by themselves."""
