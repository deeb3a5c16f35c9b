# A policy for each agent. An episode's reward is the sum of both.
algorithm: PPO
env: rl.envs.samples:TwoCartPoles
stop:
  episode_reward_mean: 800
  timesteps_total: 400000
config:
  multiagent:
    policies: [left, right]
