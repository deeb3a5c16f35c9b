# The view's codes go one-hot into a plain network, which is faster here than a CNN.
algorithm: PPO
env: MiniGrid-DoorKey-5x5-v0
stop:
  episode_reward_mean: 0.9
  timesteps_total: 300000
config:
  env_wrappers: [minigrid.wrappers:OneHotPartialObsWrapper, FlattenObservation]
  sample_batch_size: 128
  train_batch_size: 1024
  num_sgd_iter: 4
  gamma: 0.99
  lambda: 0.95
  lr: 0.001
  entropy_coeff: 0.01
