"""Fitting a model and applying it, from the public functions down to the tiles."""
