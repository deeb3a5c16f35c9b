# The algorithm's defaults reach this mark.
algorithm: DQN
env: Acrobot-v1
stop:
  episode_reward_mean: -100
  timesteps_total: 500000
