"""Where `util.state` used to be."""
