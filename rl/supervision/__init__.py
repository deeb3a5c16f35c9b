"""Calls to actors, and what their failure or silence means."""
