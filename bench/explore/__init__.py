"""How fast schedules are explored."""
