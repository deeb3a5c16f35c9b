"""What executes calls, and how workers are started."""
