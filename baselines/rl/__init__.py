"""Model-free agents from stable-baselines3."""
