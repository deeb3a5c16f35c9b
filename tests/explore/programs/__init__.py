"""Small Ray programs, each with a bug that the plain order hides. `fixed=True` corrects it."""
