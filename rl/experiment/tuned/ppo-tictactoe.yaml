# One policy plays both sides. The entropy bonus keeps it a varied opponent for itself.
algorithm: PPO
env: pettingzoo.classic.tictactoe.tictactoe:env
stop:
  timesteps_total: 500000
config:
  batch_mode: complete_episodes
  sample_batch_size: 256
  train_batch_size: 2048
  num_sgd_iter: 4
  lr: 0.002
  entropy_coeff: 0.1
