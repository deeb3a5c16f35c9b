"""Twin delayed DDPG (Fujimoto et al., 2018, arXiv:1802.09477).

The loss is `DDPGPolicy`'s, with three settings against overestimated values: the target takes the
lesser of two critics, at a noisy action, and the actor and the targets move at every second update.
"""

from rl.algorithms import ddpg
from rl.config import merge
from rl.training import off_policy

DEFAULT_CONFIG = merge(
    ddpg.DEFAULT_CONFIG,
    {
        "twin_q": True,
        "smooth_target_policy": True,
        "policy_delay": 2,
        "exploration_noise_type": "gaussian",
        "sample_batch_size": 1,
        "train_batch_size": 256,
        "actor_hiddens": [256, 256],
        "critic_hiddens": [256, 256],
        "gamma": 0.99,
        "lr": 1e-3,
        "tau": 0.005,
        "n_step": 1,
        "l2_reg": 0.0,
        "buffer_size": 1_000_000,
        "prioritized_replay": False,
    },
)


class TD3Policy(ddpg.DDPGPolicy):
    default_config = DEFAULT_CONFIG
    _algorithm = "TD3"


TD3Trainer = off_policy.build_sync_trainer(
    "TD3", TD3Policy, DEFAULT_CONFIG, ddpg.RULES, ddpg.update_exploration
)
