"""What a backend implements."""
