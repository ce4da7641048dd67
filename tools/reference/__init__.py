"""Writes docs/reference from the public headers and the Python package's sources."""
