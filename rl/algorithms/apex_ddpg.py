"""Ape-X DPG (Horgan et al., 2018, arXiv:1803.00933): DDPG on distributed prioritised replay."""

from rl.algorithms import apex, ddpg

_SETTINGS = {
    # The targets move by `tau` after every batch.
    "target_network_update_freq": 0,
    # Each worker's level of exploration is then the scale of its noise.
    "exploration_ou_noise_scale": 1.0,
    "pure_exploration_steps": 2000,
    "training_intensity": 16.0,
}

ApexDDPGTrainer = apex.distribute(
    ddpg.DDPGTrainer, "APEX_DDPG", _SETTINGS, ddpg.RULES, ddpg.update_exploration
)
