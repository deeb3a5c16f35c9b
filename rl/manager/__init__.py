"""Experience for people who write their own update step: a model and an env go in."""
