"""The residual at a point."""
