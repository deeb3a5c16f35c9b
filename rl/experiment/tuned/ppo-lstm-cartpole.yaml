# The velocities are hidden. With `--set model.use_lstm=false`, the return stays under 100.
algorithm: PPO
env: rl.envs.samples:positions_only
stop:
  episode_reward_mean: 400
  timesteps_total: 500000
config:
  observation_filter: MeanStdFilter
  num_envs_per_worker: 8
  train_batch_size: 1024
  num_sgd_iter: 6
  lr_schedule: [[0, 0.002], [500000, 0]]
  model:
    use_lstm: true
    lstm_cell_size: 32
    lstm_use_prev_action_reward: true
    max_seq_len: 8
    fcnet_hiddens: [32]
