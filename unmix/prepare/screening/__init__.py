"""Find the bands and pixels that hold no measurement, and leave them out.

`survey` reads a sample and derives the `rules` from it, with the tests in `bad_bands`, `bad_pixels` and `bad_places`.
`masking` and `snow` apply what quality layers and the user's mask say.
"""
