algorithm: ppo
env: Pendulum-v1
stop: {iterations: 2, steps: 10000}
checkpoint: {every: 2}
config:
  seed: 0
  num_workers: 1
  num_envs_per_worker: 1
  horizon: 10
  sample_batch_size: 16
  train_batch_size: 32
  sgd_minibatch_size: 16
  lr_schedule: [[0, 1e-2], [1000, 1e-3]]
  observation_filter: MeanStdFilter
  evaluation_interval: 2
  evaluation_num_episodes: 1
  model:
    fcnet_hiddens: [6]
