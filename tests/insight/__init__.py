"""Seeing inside a runtime."""
