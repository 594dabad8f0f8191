"""Acting on a value function, and scoring the result."""
