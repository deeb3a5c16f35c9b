# A shorter discount than the default, larger batches, and rewards of a size that suits the critic.
algorithm: PPO
env: Pendulum-v1
stop:
  episode_reward_mean: -250
  timesteps_total: 200000
config:
  env_wrappers: [NormalizeReward]
  gamma: 0.95
  lambda: 0.95
  sample_batch_size: 128
  train_batch_size: 1024
