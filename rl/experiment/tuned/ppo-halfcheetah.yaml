# With a wide spread at first, the cheetah settles for sliding on its back.
algorithm: PPO
env: HalfCheetah-v5
stop:
  episode_reward_mean: 3000
  timesteps_total: 1000000
config:
  observation_filter: MeanStdFilter
  env_wrappers: [NormalizeReward: {gamma: 0.98}]
  num_workers: 0
  num_envs_per_worker: 8
  sample_batch_size: 256
  train_batch_size: 2048
  sgd_minibatch_size: 256
  lambda: 0.92
  lr_schedule: [[0, 0.0006], [1000000, 0]]
  kl_coeff: 0.0
  model:
    fcnet_activation: relu
    initial_std: 0.25
