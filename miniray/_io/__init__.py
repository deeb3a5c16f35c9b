"""Socket plumbing that an interrupt at any bytecode cannot corrupt."""
