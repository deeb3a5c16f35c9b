"""Policies and what they are made of. Importing any of it but `autograd` loads no torch."""
