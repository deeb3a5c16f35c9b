"""Ray's core API as Ray 2.61 behaves. Every case runs on miniray and on real Ray."""
