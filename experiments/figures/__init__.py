"""The figures of both papers, redrawn. Each module has a `draw`."""
