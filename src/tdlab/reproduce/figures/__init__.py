"""One script for each figure or example, named by its numbers. Each has a function `draw`."""
