"""Estimate fractions by a regression that is trained on synthetic mixtures of a library."""
