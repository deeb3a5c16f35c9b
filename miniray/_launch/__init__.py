"""Starting a runtime, as processes or in local mode."""
