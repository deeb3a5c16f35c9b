"""Carrying the driver's surroundings into its workers: coverage, test modules and `runtime_env`."""
