"""Applying a fitted model to a cube, tile by tile, on threads or on a cluster."""
