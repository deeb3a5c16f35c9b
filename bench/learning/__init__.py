"""Steps and seconds that each algorithm takes to reach a mark."""
