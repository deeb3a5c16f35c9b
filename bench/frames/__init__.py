"""The memory that Atari's frames take in replay."""
