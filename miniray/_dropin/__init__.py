"""Standing in for Ray: the `ray` alias, and what is absent."""
