# The algorithm's defaults reach this mark.
algorithm: DDPG
env: Pendulum-v1
stop:
  episode_reward_mean: -250
  timesteps_total: 50000
