"""Importing this points to real Ray."""

from miniray import _absent

raise _absent.library("dag")
