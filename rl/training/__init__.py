"""The trainer: one iteration, what it saves and restores, evaluation and export."""
