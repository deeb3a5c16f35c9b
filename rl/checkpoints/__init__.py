"""Checkpoints on disk: data alone, written atomically. See docs/reference/checkpoint-format.md."""

from rl.checkpoints.description import Description, describe
from rl.checkpoints.errors import CheckpointError
from rl.checkpoints.folders import find, latest

__all__ = ["CheckpointError", "Description", "describe", "find", "latest"]
