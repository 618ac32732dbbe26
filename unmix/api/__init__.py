"""The public functions. Each checks its keywords, and calls the folders below it."""
