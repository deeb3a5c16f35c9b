from rl.errors import ConfigError


class CheckpointError(ConfigError):
    """A checkpoint cannot be written, read or used."""
