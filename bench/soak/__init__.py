"""Mixed work, checked against a model of the right answers, under kills and Ctrl-C."""
