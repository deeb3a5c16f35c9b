"""The shared-memory arena."""
