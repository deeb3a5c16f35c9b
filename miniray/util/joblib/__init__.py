"""Running joblib, and so scikit-learn, on actors."""

__all__ = ["register_ray"]


def register_ray() -> None:
    """Make `joblib.parallel_backend("ray")` available."""
    from joblib import register_parallel_backend

    from miniray.util.joblib.ray_backend import RayBackend

    register_parallel_backend("ray", RayBackend)
