"""How samples and weights move between the workers and the learner."""
