"""Deciding which bands and pixels hold data."""
