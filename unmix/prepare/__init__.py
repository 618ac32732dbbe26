"""From data and a library to the `Problem` that a model is fitted to."""
