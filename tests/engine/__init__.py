"""miniray's own guarantees, and the parts that give them."""
