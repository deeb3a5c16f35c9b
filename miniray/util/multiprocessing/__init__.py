"""The standard library's process pool, on actors."""

from multiprocessing import JoinableQueue, TimeoutError

from miniray.util.multiprocessing.pool import Pool

__all__ = ["JoinableQueue", "Pool", "TimeoutError"]
