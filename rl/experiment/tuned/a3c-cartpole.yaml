# The algorithm's defaults reach this mark.
algorithm: A3C
env: CartPole-v1
stop:
  episode_reward_mean: 300
  timesteps_total: 500000
