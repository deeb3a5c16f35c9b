# A longer discount than the default, and larger batches.
algorithm: PPO
env: LunarLander-v3
stop:
  episode_reward_mean: 200
  timesteps_total: 2000000
config:
  gamma: 0.999
  lambda: 0.98
  lr: 0.001
  entropy_coeff: 0.005
  num_sgd_iter: 8
  num_envs_per_worker: 8
  sample_batch_size: 256
  train_batch_size: 4096
