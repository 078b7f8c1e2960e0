"""Everything that knows about Numba, so that algorithms can be plain Python."""
