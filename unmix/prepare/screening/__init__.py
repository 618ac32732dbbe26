"""Find the bands and pixels that hold no measurement, and leave them out."""
