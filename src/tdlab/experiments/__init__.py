"""Training, simulating and comparing, and their results."""
