"""What a control problem is, and how its state moves."""
