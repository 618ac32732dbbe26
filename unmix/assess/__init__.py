"""How good results are, and what they add up to: the verdict, validation and zones."""
