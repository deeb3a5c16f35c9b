# Networks of half the usual width reach the mark in a third of the time.
algorithm: SAC
env: HalfCheetah-v5
stop:
  timesteps_total: 150000
config:
  actor_hiddens: [128, 128]
  critic_hiddens: [128, 128]
  train_batch_size: 128
  gamma: 0.98
  tau: 0.01
  pure_exploration_steps: 10000
  learning_starts: 10000
