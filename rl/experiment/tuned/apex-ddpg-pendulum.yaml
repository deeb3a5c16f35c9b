# The algorithm's defaults reach this mark.
algorithm: APEX_DDPG
env: Pendulum-v1
stop:
  episode_reward_mean: -300
  timesteps_total: 1000000
