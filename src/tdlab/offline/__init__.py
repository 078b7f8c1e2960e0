"""Learning from logged transitions, with no environment to ask."""
