"""Benchmarks, tables and figures. Run each from the repository root with `python -m`."""
