"""Separate shade and water from the fractions of the other materials."""
