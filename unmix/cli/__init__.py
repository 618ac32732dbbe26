"""Offer the ``unmix`` command, which parses, calls the API and prints. Heavy imports wait until a job needs them."""

from unmix.cli.commands import main

__all__ = ["main"]
