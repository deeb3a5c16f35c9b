"""With this folder on PYTHONPATH, every Python process collects at nearly every allocation."""

import gc

gc.set_threshold(1, 10, 1000)
