# A longer discount than the default, and larger batches.
algorithm: PPO
env: Acrobot-v1
stop:
  episode_reward_mean: -100
  timesteps_total: 500000
config:
  gamma: 0.99
  lambda: 0.95
  lr: 0.001
  num_sgd_iter: 4
  sample_batch_size: 128
  train_batch_size: 1024
