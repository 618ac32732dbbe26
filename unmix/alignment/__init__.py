"""Bringing a library to a scene: the same bands, the same units, and a class for each spectrum."""
