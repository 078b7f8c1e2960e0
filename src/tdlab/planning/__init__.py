"""Exact planning: the values and policies of a finite model, with a guaranteed error."""
