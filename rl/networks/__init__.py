"""From observations to features, and from a network's outputs to actions."""
