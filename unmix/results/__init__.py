"""A folder of results: writing it safely, and reading it back."""
