"""Checks on input, safe writes, progress bars and compilation."""
