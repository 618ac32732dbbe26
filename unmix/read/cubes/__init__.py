"""Read image cubes. `opening.py` chooses the reader for a file."""
