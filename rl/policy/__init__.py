"""The interface of a policy, and the bases of the built-in ones."""
