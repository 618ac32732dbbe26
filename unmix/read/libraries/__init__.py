"""Read spectral libraries. `opening.py` chooses the reader for a file."""
