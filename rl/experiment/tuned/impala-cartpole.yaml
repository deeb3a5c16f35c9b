algorithm: IMPALA
env: CartPole-v1
stop:
  episode_reward_mean: 450
  timesteps_total: 2000000
