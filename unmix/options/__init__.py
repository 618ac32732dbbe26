"""The flat keywords of the functions and the command, derived from the classes that define them."""
