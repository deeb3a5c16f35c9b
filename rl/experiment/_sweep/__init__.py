"""Sweeps: many runs of one experiment, over settings and seeds."""

from rl.experiment._sweep.outcome import Sweep, Trial
from rl.experiment._sweep.steering import Ending, begin, is_sweep, lies_in, resume

__all__ = ["Ending", "Sweep", "Trial", "begin", "is_sweep", "lies_in", "resume"]
