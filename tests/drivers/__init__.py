"""Several drivers on one runtime."""
