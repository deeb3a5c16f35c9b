"""From the envs that people bring to the few forms that a sampler steps."""
