"""One file for each algorithm: its settings, its loss and its update."""
