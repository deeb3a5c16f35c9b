"""Importing this points to real Ray."""

from miniray._dropin import absent as _absent

raise _absent.library("dag")
