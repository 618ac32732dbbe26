"""Comparing results with a reference: fractions or classes that are known in another way."""
