"""Refine the corners that VCA has found. The docstring of `unmix.endmembers` gives the order to read these in."""
