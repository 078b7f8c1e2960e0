"""Saved files, checkpoints and exports."""
