"""Where a learner computes its gradients."""

from rl.errors import ConfigError, explain_missing_extra


def resolve_device(name: str) -> str:
    """The torch device that a `device` setting means here. For the CPU, torch is not imported."""
    if name == "cpu":
        return name
    with explain_missing_extra():
        import torch

    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if name == "auto":
        return "cuda" if gpus else "cpu"
    if int(name.partition(":")[2] or 0) >= gpus:
        found = f"only {gpus} GPU(s)" if gpus else "no GPU"
        raise ConfigError(
            f"device is {name!r}, but torch {torch.__version__} finds {found}; use 'auto' or 'cpu'"
        )
    return name
