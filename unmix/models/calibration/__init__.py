"""Correct a model's fractions with samples whose fractions are known."""
