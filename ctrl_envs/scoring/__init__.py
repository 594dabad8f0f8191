"""Running a policy, and judging it."""
