"""This folder is put on the import path of the children of a process that has the alias."""
