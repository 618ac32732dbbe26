"""Bring a scene and a library to the same unit."""
