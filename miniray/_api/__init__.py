"""Ray's API: what the public modules export."""
