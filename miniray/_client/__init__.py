"""What every process uses to submit, get and wait."""
