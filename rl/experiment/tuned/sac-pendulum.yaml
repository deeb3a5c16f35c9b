algorithm: SAC
env: Pendulum-v1
stop:
  timesteps_total: 20000
config:
  actor_hiddens: [64, 64]
  critic_hiddens: [64, 64]
  train_batch_size: 128
  gamma: 0.98
  lr: 0.002
  tau: 0.01
