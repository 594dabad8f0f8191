"""What solvers learn about a problem before they begin."""
