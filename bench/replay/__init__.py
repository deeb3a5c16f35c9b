"""Prioritised replay beside cpprb."""
