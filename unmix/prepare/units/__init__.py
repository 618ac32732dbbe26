"""Bring a scene and a library to the same unit.

`encodings` reads a scene's own scale and offset. `resolver` then compares the scene with a library, by the fit that
`evidence` measures. `comparison` compares spectra that cannot be fitted to each other, and `values` holds what all of
these know about units.
"""
