"""Hold the version number, which the build reads from this file."""

__version__ = "0.5.0"
