algorithm: PPO
env: Hopper-v5
stop:
  episode_reward_mean: 2000
  timesteps_total: 1000000
config:
  observation_filter: MeanStdFilter
  env_wrappers: [NormalizeReward]
  num_workers: 0
  num_envs_per_worker: 8
  sample_batch_size: 256
  train_batch_size: 2048
  sgd_minibatch_size: 256
  gamma: 0.995
  lambda: 0.95
  lr_schedule: [[0, 0.001], [1000000, 0]]
  kl_coeff: 0.0
