"""The trainer, and the record of a run."""
