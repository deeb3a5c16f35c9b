# The network is that of MinAtar's authors.
algorithm: PPO
env: MinAtar/Breakout-v1
stop:
  episode_reward_mean: 10
  timesteps_total: 2000000
config:
  num_workers: 0
  num_envs_per_worker: 32
  train_batch_size: 2048
  num_sgd_iter: 3
  gamma: 0.99
  lambda: 0.95
  lr: 0.002
  entropy_coeff: 0.01
  kl_coeff: 0.0
  model:
    conv_filters: [[16, 3, 1, 0]]
    fcnet_hiddens: [128]
    fcnet_activation: relu
    vf_share_layers: true
