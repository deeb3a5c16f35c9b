"""How the parts of Ray that miniray lacks say so."""


def explanation(feature: str) -> str:
    return (
        f"miniray is Ray's core API on one machine, and has no {feature}."
        " Use real Ray for it: pip install ray, and run without miniray."
    )


def library(name: str) -> ImportError:
    """It has no `name`, or `from ray import tune` would replace its message."""
    return ModuleNotFoundError(explanation(f"ray.{name}"))
