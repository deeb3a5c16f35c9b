"""A run as the command line sees it: its config file, its folder, its loop and its curves."""
