"""Warnings."""


class RayDeprecationWarning(DeprecationWarning):
    """Given by the use of something marked `Deprecated(warning=True)`."""
