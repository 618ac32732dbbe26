"""Unmix many scenes with one model, and find their typical fractions and their change."""
