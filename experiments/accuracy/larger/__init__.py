"""The larger tasks: the neural solver beside trajectory optimisation, LQR and PPO."""
