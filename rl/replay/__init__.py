"""Experience replay: one store on one tree, and the classes that front them."""
