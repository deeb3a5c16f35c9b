"""Flat weights, their gradients, and Adam."""
