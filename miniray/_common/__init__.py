"""Where newer Ray keeps its helpers for tests."""
