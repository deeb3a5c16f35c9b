# The algorithm's defaults reach this mark.
algorithm: PPO
env: CartPole-v1
stop:
  episode_reward_mean: 475
  timesteps_total: 120000
