"""Checks that users run on their own problems and agents, and that the built-in ones pass too."""
