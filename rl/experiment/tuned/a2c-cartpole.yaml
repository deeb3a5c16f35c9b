# The algorithm's defaults reach this mark.
algorithm: A2C
env: CartPole-v1
stop:
  episode_reward_mean: 400
  timesteps_total: 500000
