"""Virtual nodes, on miniray and on real Ray."""
