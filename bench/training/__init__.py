"""Training speed beside Stable-Baselines3 and RLlib."""
