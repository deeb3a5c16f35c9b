"""From what an earlier format version stored to what this one reads."""

from typing import Any

FORMAT_VERSION = 2


def upgrade(version: int, manifest: Any, state: Any) -> None:
    """In place. Either document is None if it was not read."""
    if version < 2:
        _from_version_1(manifest, state)


def _from_version_1(manifest: Any, state: Any) -> None:
    if manifest is not None:
        # These are on by default, and would change how the agent acts.
        config = manifest["config"]
        config.update(env_preset=False, mask_actions=False)
        config["model"].update(image_stacks=False)
    if state is not None:
        steps = state["optimizer"].get("num_steps_sampled", 0)
        state["trainer"].update(timesteps_total=steps, taken_over=[])
