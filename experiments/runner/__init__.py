"""Runs every experiment's jobs, and writes their tables and pictures."""
