"""Hyperspectral unmixing."""
